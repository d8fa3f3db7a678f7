"""Pins what programs may rely on. A line may be added to the golden file, and never changed."""

import argparse
import inspect
from pathlib import Path

import tensorcompat as tc
import tensorcompat.extend
import tensorcompat.nn
from tensorcompat.cli.parser import build_parser

GOLDEN = Path(__file__).parent / "golden" / "public_surface.txt"


def signature(function):
    found = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()
    ]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def describe(name, value):
    if not inspect.isclass(value):
        yield name + (signature(value) if inspect.isfunction(value) else "")
    elif issubclass(value, Exception):
        yield f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    else:
        yield name + (signature(value.__init__) if inspect.isfunction(value.__init__) else "")
        for attribute, member in vars(value).items():
            if not attribute.startswith("_") and inspect.isfunction(member):
                yield f"{name}.{attribute}{signature(member)}"


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from flags(command)
        elif action.dest != "help":
            yield f"{parser.prog} {'|'.join(action.option_strings) or action.dest.upper()}"


def surface():
    lines = list(flags(build_parser()))
    for prefix, module in (("tc", tc), ("tc.nn", tc.nn), ("extend", tensorcompat.extend)):
        for name in module.__all__:
            lines += describe(f"{prefix}.{name}", getattr(module, name))
    return sorted(lines)


def test_names_signatures_and_flags_are_as_released():
    assert surface() == GOLDEN.read_text().splitlines()


if __name__ == "__main__":
    GOLDEN.write_text("\n".join(surface()) + "\n")
