"""The commands and their flags. To keep `--help` quick, it imports little until that is needed."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from tensorcompat import __version__

if TYPE_CHECKING:
    from pathlib import Path

DEFAULT_EXAMPLES = 50
DEFAULT_PROGRAMS = 14
_LARGEST = 10**9


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tensorcompat: {message}; see `{self.prog} --help`\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, rest = build_parser().parse_known_args(argv)
    if flags := [word.partition("=")[0] for word in rest if word.startswith("-")]:
        _refuse_flag(flags[0], arguments.parser)
    if arguments.command == "check":
        arguments.ops += rest  # argparse stops collecting them at the first flag.
    elif rest:
        arguments.parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def _refuse_flag(flag: str, parser: argparse.ArgumentParser) -> NoReturn:
    import difflib

    close = difflib.get_close_matches(flag, re.findall(r"--\w+", parser.format_usage()), 1, 0.75)
    parser.error(f"unrecognized flag {flag}" + (f" (did you mean {close[0]}?)" if close else ""))


def _positive(kind: type) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        value = kind(text)
        if not 0 < value <= _LARGEST:
            raise argparse.ArgumentTypeError(f"must be above 0 and at most 10**9; got {text}")
        return value

    convert.__name__ = kind.__name__
    return convert


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _LARGEST):
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to 10**9; got {text}")
    return int(text)


def _function_name(text: str) -> str:
    module, _, path = text.rpartition(":")
    is_module = module.endswith(".py") or all(map(str.isidentifier, module.split(".")))
    if not (is_module and all(map(str.isidentifier, path.split(".")))):
        raise argparse.ArgumentTypeError(f"must be module:function or file.py:function; got {text}")
    return text


def _path(text: str) -> Path:
    from pathlib import Path

    return Path(os.path.expanduser(_not_empty(text)))


def _not_empty(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def _assignment(text: str) -> tuple[str, str]:
    backend, _, path = text.partition("=")
    if not (backend and path):
        raise argparse.ArgumentTypeError(f"must be BACKEND=PATH; got {text}")
    return backend, path


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tensorcompat",
        description="Tensor ops with one meaning across PyTorch, OneFlow, nnabla and NumPy.",
        epilog="Exit status: 0 if all held, 1 if something differed, crashed or hung, "
        "2 for a wrong call or a missing backend.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tensorcompat {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(parser=added)
        return added

    _add_check_flags(command("check", "compare ops on each backend with their NumPy references"))
    replay = command("replay", "run a saved case again")
    replay.add_argument("case", metavar="CASE", help="its file, or its name in a report")
    _add_python_flag(replay)
    _add_implementation_flag(replay)
    command("ops", "list the ops, or describe one").add_argument("op", nargs="?", metavar="OP")
    command("doctor", "say which backends work, and how to mend the others")
    _add_porting_commands(command)
    env = command("env", "manage Python 3.10 environments for frameworks that cannot run here")
    env.add_argument("action", choices=("install", "list", "remove"))
    env.add_argument("backends", nargs="*", default=[], metavar="B", help="such as oneflow nnabla")
    _add_force_flag(env, "replace or remove a folder that `env install` did not build")
    weights = command("weights", "convert a checkpoint; no framework is needed")
    weights.add_argument("source", type=_path, metavar="IN", help="any framework's checkpoint")
    weights.add_argument("target", type=_path, metavar="OUT", help="a .safetensors, .npz or .h5")
    _add_force_flag(weights, "replace OUT even if this command did not write it, or it has changed")
    return parser


def _add_porting_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    port = command("port", "capture a model, verify it, and write it for another framework")
    port.add_argument(
        "source",
        type=_not_empty,
        metavar="SOURCE",
        help="an .nnp, an .nntxt beside its parameters, a model file, or package.module:factory, "
        "which returns (model, inputs) or (model, inputs, dynamic)",
    )
    port.add_argument(
        "-o",
        "--output",
        required=True,
        type=_not_empty,
        metavar="OUT",
        help="FILE.safetensors for a model file, FILE.nnp for plain nnabla, "
        "or FOLDER/ for PyTorch code",
    )
    port.add_argument(
        "--to", metavar="B", help="the backend to verify it on, or the plug-in to write it"
    )
    port.add_argument("--executor", metavar="NAME", help="which of an .nnp's executors to port")
    _add_python_flag(port)
    _add_force_flag(port, "replace code, or a file that this command did not write or has changed")
    verify = command("verify", "compare a model file on each backend with what its source gave")
    _add_model_file(verify)
    verify.add_argument(
        "--backend", action="append", metavar="B", help="repeatable (default: all installed)"
    )
    _add_python_flag(verify)
    _add_model_file(command("inspect", "describe a model file"))


def _add_model_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=_path, metavar="FILE", help="a .safetensors that `port` wrote")


def _add_force_flag(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--force", action="store_true", help=summary)


def _add_python_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        action="append",
        type=_assignment,
        default=[],
        metavar="B=PATH",
        help="run backend B in this interpreter, which needs only the framework and NumPy",
    )


def _add_implementation_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--implementation",
        type=_function_name,
        metavar="MODULE:FUNCTION",
        help="check this function of yours in the place of the op",
    )


def _add_check_flags(check: argparse.ArgumentParser) -> None:
    add = check.add_argument
    add("ops", nargs="*", metavar="OP", help="the ops to check (default: all)")
    add("--backend", action="append", metavar="B", help="repeatable (default: all installed)")
    add(
        "--dtype",
        action="append",
        metavar="D",
        help="such as float32 or bfloat16; repeatable (default: all but float16 and bfloat16)",
    )
    add(
        "--examples",
        type=_positive(int),
        metavar="N",
        help=f"valid calls for each op (default: {DEFAULT_EXAMPLES}, or the baseline's)",
    )
    add(
        "--programs",
        type=_count,
        metavar="N",
        help=f"generated programs of several ops (default: {DEFAULT_PROGRAMS} if no OP is named); "
        "without OP or --examples, nothing else is checked",
    )
    _add_implementation_flag(check)
    add("--seed", type=int, metavar="S", help="repeats a run (default: new, or the baseline's)")
    add("--native", action="store_true", help="check the frameworks' own ops, not tensorcompat's")
    _add_python_flag(check)
    add("--device", type=_not_empty, metavar="D", help="for the backends that have devices")
    add("--scheduler", type=_not_empty, metavar="ADDRESS", help="run on this Dask cluster")
    add(
        "--timeout",
        type=_positive(float),
        default=60.0,
        metavar="SECONDS",
        help="how long one call may take (default: %(default)g)",
    )
    add("--json", type=_path, metavar="F", help="write the report as JSON")
    add("--junit", type=_path, metavar="F", help="write the report as JUnit XML")
    add("--html", type=_path, metavar="F", help="write the report as one web page")
    add("--baseline", type=_path, metavar="F", help="fail only on what is worse than this JSON")
    _add_force_flag(check, "let a report replace a file that is no report")
