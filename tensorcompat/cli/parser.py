"""The commands and their flags."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorcompat import __version__
from tensorcompat.dtypes import DTYPES

DEFAULT_EXAMPLES = 50


def positive(kind: type) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0; got {text}")
        return value

    parse.__name__ = kind.__name__
    return parse


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tensorcompat",
        description="Tensor ops with one meaning across PyTorch, OneFlow, nnabla and NumPy.",
        epilog="Exit status: 0 if all held, 1 if something differed, crashed or hung, "
        "2 for a wrong call or a missing backend.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tensorcompat {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_check_flags(command("check", "compare ops on each backend with their NumPy references"))
    command("doctor", "say which backends work, and how to mend the others")
    return parser


def _add_check_flags(check: argparse.ArgumentParser) -> None:
    add = check.add_argument
    add("ops", nargs="*", metavar="OP", help="the ops to check (default: all)")
    add("--backend", action="append", metavar="B", help="repeatable (default: all installed)")
    add("--dtype", action="append", choices=DTYPES, help="repeatable (default: all)")
    add(
        "--examples",
        type=positive(int),
        default=DEFAULT_EXAMPLES,
        metavar="N",
        help="valid calls for each op (default: %(default)s)",
    )
    add("--seed", type=int, metavar="S", help="repeats a run (default: a new one)")
    add(
        "--timeout",
        type=positive(float),
        default=60.0,
        metavar="SECONDS",
        help="how long one call may take (default: %(default)g)",
    )
    add("--json", type=Path, metavar="F", help="write the report to this file")
