"""Pins what the user docs show. A line may be added to the golden file, and never changed."""

import argparse
import importlib
import inspect
import re
from pathlib import Path

import pytest

import tensorcompat as tc
import tensorcompat.nn
from tensorcompat import extend
from tensorcompat.cli.parser import build_parser

GOLDEN = Path(__file__).parents[1] / "golden" / "public_surface.txt"
GUIDE = Path(__file__).parents[2] / "docs" / "backends.md"
# The members that the guide or its examples show outside a class's table.
SHOWN_IN_PASSING = {
    "Builder": {"__init__"},
    "Kernel": {"decomposition"},
    "Plugin": {"__init__"},
    "Rule": {"pullback"},
    "Table": {"register"},
    "Weight": {"__init__", "array", "role"},
}
WEIGHTS = (tc.nn.Parameter, tc.nn.Buffer, tc.nn.Module)
PROTOCOLS = ("__bool__", "__call__", "__getitem__", "__iter__", "__len__", "__setitem__")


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
        yield from members(name, value)


def members(name, kind):
    """The methods, properties and fields that tensorcompat gives a class, inherited or not."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("tensorcompat"):
            found |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    for attribute, member in found.items():
        if not attribute.startswith("_") or attribute in PROTOCOLS:
            yield f"{name}.{attribute}{signature(member) if inspect.isfunction(member) else ''}"


def plugin_api():
    """Only what the guide shows of each class. The other members serve the built-in plug-ins."""
    for name in extend.__all__:
        value = getattr(extend, name)
        own, *lines = describe(f"extend.{name}", value)
        table = GUIDE.read_text().partition(f"| `{name}` |")[2].partition("\n\n")[0]
        first_column = " ".join(re.findall(r"^\|([^|]*)", table, re.MULTILINE))
        shown = {*re.findall(r"`(\w+)", first_column), *SHOWN_IN_PASSING.get(name, ())}
        is_made_by_the_core = inspect.isclass(value) and "__init__" not in shown
        yield own.partition("(")[0] if is_made_by_the_core else own
        yield from (line for line in lines if re.split(r"[.(]", line)[2] in shown)
    kernel = extend.KERNELS["sin"]
    yield from (f"extend.Kernel.{key}" for key in SHOWN_IN_PASSING["Kernel"] & vars(kernel).keys())


def results():
    """What public functions return, under the names that the docs give them."""
    x = tc.ones(1, 1)
    net = tc.nn.build(tc.nn.Linear(1, 1), "numpy")
    model = tc.capture(net, (x,))
    return {
        "model": model,
        "report": model.verify("numpy"),
        "host": net,
        "tc.grad_hook:handle": tc.grad_hook(x, print)[1],
        "tc.nn.grad_hook:handle": tc.nn.grad_hook(net, "bias", print),
        "tc.sort:result": tc.sort(x),
        "tc.topk:result": tc.topk(x, 1),
    }


def usage(action):
    count = {None: "one", 0: "none", "?": "at most one", "*": "any number"}[action.nargs]
    repeats = ", repeatable" * isinstance(action, argparse._AppendAction)
    return count + repeats + ", required" * bool(action.required and action.option_strings)


def attributes():
    """A layer's weights, and the arguments that it keeps."""
    for name in tc.nn.__all__:
        if inspect.isclass(kind := getattr(tc.nn, name)):
            parameters = inspect.signature(kind).parameters.values()
            needed = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
            made = kind(*([1.0] if p.name == "data" else 2 for p in needed))
            for key, value in vars(made).items():
                is_weight = value is None or isinstance(value, WEIGHTS)
                if key[0] != "_" and (is_weight or key in inspect.signature(kind).parameters):
                    yield f"tc.nn.{name}.{key}"


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from flags(command)
        elif action.dest != "help":
            name = "|".join(action.option_strings) or action.dest.upper()
            yield f"{parser.prog} {name}"
            yield from (f"{parser.prog} {choice}" for choice in action.choices or ())
            yield f"{parser.prog} {name} takes {usage(action)}"


def surface():
    lines = [*flags(build_parser()), *attributes(), *plugin_api()]
    for prefix, module in (("tc", tc), ("tc.nn", tc.nn)):
        for name in module.__all__:
            lines += describe(f"{prefix}.{name}", getattr(module, name))
    for name, result in results().items():
        lines += members(name, type(result))
        lines += [f"{name}.{key}" for key in getattr(result, "__dict__", ()) if key[0] != "_"]
    return sorted(set(lines))


def test_names_signatures_and_flags_are_as_released():
    assert surface() == GOLDEN.read_text().splitlines()


@pytest.mark.parametrize("package", [tc, tc.nn])
def test_a_package_lists_only_its_public_names(package):
    assert set(dir(package)) - set(package.__all__) <= {"__version__", "nn"}
    assert isinstance(tc.__version__, str)


def test_a_host_has_the_names_of_a_native_module_or_else_those_of_the_plain_host(framework):
    def names(value):
        return {name for name in dir(value) if not name.startswith("_")}

    net = tc.nn.build(tc.nn.Sequential(), framework)
    if framework == "nnabla":
        assert type(net) is type(results()["host"])
    else:
        assert names(net) == names(importlib.import_module(framework).nn.Module())


if __name__ == "__main__":
    GOLDEN.write_text("\n".join(surface()) + "\n")
