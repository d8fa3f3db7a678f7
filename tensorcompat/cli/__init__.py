"""The `tensorcompat` command. Each command's module is imported only when it runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

from tensorcompat.cli.parser import build_parser
from tensorcompat.errors import Error

WRONG_CALL = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        status: int = importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
    except Error as error:
        print(f"tensorcompat: {error}", file=sys.stderr)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
