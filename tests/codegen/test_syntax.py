"""A tree prints as the Python that it stands for, and tells what it names without its text."""

import ast
import random

from tensorcompat.codegen.helpers import with_those_of_helpers
from tensorcompat.codegen.statements import Assign, Def, If, Return
from tensorcompat.codegen.syntax import (
    Attribute,
    Conditional,
    Name,
    Prefixed,
    as_code,
    call,
    operation,
    subscript,
)

SIGNS = ["+", "-", "*", "/", "//", "%", "@", "**", "<", "==", "and", "or"]


def drawn(draw, depth):
    """A tree, and the same expression with every parenthesis."""
    if depth == 0:
        value = draw.choice([Name("x"), 2, -3, -0.0, 1e-7, True])
        return as_code(value), "x" if value == Name("x") else f"({value!r})"
    (a, one), (b, other), (c, third) = (drawn(draw, draw.randrange(depth)) for _ in range(3))
    sign, prefix = draw.choice(SIGNS), draw.choice(["-", "not "])
    return draw.choice(
        [
            *[(operation(a, sign, b), f"({one} {sign} {other})")] * 6,
            (Prefixed(prefix, a), f"({prefix}{one})"),
            (Conditional(a, b, c), f"({other} if {one} else {third})"),
            (Attribute(call("f", a, key=b), "name"), f"f({one}, key={other}).name"),
            (subscript(a, (slice(b, None), c)), f"{one}[{other}:, {third}]"),
        ]
    )


def test_parentheses_keep_the_order_of_operations():
    draw = random.Random(0)
    for _ in range(2000):
        tree, spelled_out = drawn(draw, 4)
        assert ast.dump(ast.parse(tree.text)) == ast.dump(ast.parse(spelled_out)), tree.text


def test_equal_values_of_other_types_are_other_trees():
    assert len({as_code(value) for value in (1, 1.0, True, 0.0, -0.0)}) == 5
    assert as_code([float("nan")]) == as_code([float("nan")])


def test_strings_keywords_and_attributes_are_no_names():
    value = call("torch.sin", Attribute(Name("x"), "math"), device="checkpoint(F.relu(dtype))")
    function = Def("f", [Name("x")], [If(Name("x"), [Assign(Name("y"), value)]), Return(Name("y"))])
    assert function.names() == {"torch", "x", "y"}
    assert function.text.splitlines()[2].startswith("        y = torch.sin(x.math, device='")


def test_a_helper_brings_what_it_needs():
    helpers = {"a": "def a():\n    'c()'\n    return b()", "b": "def b(): math.pi", "c": "os"}
    assert with_those_of_helpers(["a"], helpers) == {"a", "b", "math"}
