"""`tensorcompat ops`."""

from __future__ import annotations

import inspect
import itertools
import re
from argparse import Namespace

from tensorcompat.cli import names
from tensorcompat.core.dispatch import OPS
from tensorcompat_conformance.generate.catalog import catalog


def run(arguments: Namespace) -> int:
    if arguments.op is None:
        print(_listing())
    else:
        print("\n\n".join(map(_description, names.resolve([arguments.op], OPS, "op"))))
    return 0


def _family(op: str) -> str:
    return OPS[op].function.__module__.rpartition(".")[2].replace("_", " ")


def _documentation(op: str) -> str:
    return inspect.getdoc(OPS[op].function) or ""


def _listing() -> str:
    width = max(map(len, OPS))
    lines = []
    for family, ops in itertools.groupby(sorted(sorted(OPS), key=_family), _family):
        lines.append(family)
        for op in ops:
            opening = " ".join(_documentation(op).partition("\n\n")[0].split())
            sentence = re.split(r"(?<=\.) ", opening)[0]
            lines.append(f"  {op:{width}}  {sentence}")
    return "\n".join(lines)


class _Unquoted(str):
    def __repr__(self) -> str:
        return str(self)


def _description(op: str) -> str:
    signature = inspect.signature(OPS[op].function)
    parameters = [
        parameter.replace(annotation=_Unquoted(parameter.annotation))
        for parameter in signature.parameters.values()
    ]
    returned = _Unquoted(signature.return_annotation)
    return (
        f"tc.{op}{signature.replace(parameters=parameters, return_annotation=returned)}\n\n"
        f"{_documentation(op)}\n\nChecked on: {', '.join(catalog()[op].dtypes)}"
    )
