"""The `tensorcompat` command. `--help` loads the parser alone, and a command only its module."""

from __future__ import annotations

from collections.abc import Sequence

from tensorcompat.cli.parser import parse


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    from tensorcompat.cli.status import status_of

    return status_of(arguments)
