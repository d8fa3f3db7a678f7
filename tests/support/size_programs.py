"""Draws small models whose Python code computes with sizes and branches on them."""

import math
import random

import numpy as np

import tensorcompat as tc
from support.graphs import assert_types_hold

# `b` and `n` are the input's sizes, and `m` is a size after a stride.
NUMBERS = (
    "{a} + {k}",
    "{a} - {small}",
    "{a} * {small}",
    "{a} + {b}",
    "{a} // {small}",
    "-(-{a} // {k})",
    "{a} % {k}",
    "-{a} % {k}",
    "({k} - {a}) // {small} + {k}",
    "{a} % -{k} + {k}",
    "divmod({a}, {k})[1]",
    "min({a}, {k})",
    "max({a}, {k})",
    "min({a}, {b})",
    "abs({a} - {k})",
    "int({a} * {share})",
    "int({a} * 0.1 * 3)",
    "int({a} / {k} * {small})",
    "round({a} * {share})",
    "round({a}, -1)",
    "int(round({a} / 7, 1) * 10)",
    "math.ceil({a} / {k})",
    "math.floor({a} * {share})",
    "int(np.ceil({a} / {small}))",
    "int(math.sqrt(abs({a})))",
    "int(abs({a}) ** 0.5)",
    "2 ** math.ceil(math.log2(abs({a}) + 1))",
    "int(float({a}) // 2.5)",
    "({a} >> 1)",
    "({a} & 7)",
    "int(np.prod([{a}, 2]))",
    "len(range(0, {a}, {small}))",
    "len(np.zeros(abs({a})))",
    "len([0] * {a})",
    "int({a}).bit_length()",
    "{{{k}: 1}}.get({a}, 2)",
    "({a} if {condition} else {b})",
)
CONDITIONS = (
    "{a} > {k}",
    "{a} <= {far}",
    "{a} == {k}",
    "{a} != {far}",
    "{a} % {k} == 0",
    "{a} % {small}",
    "{a} > {b}",
    "{a} / {k} < 2.5",
    "{a} in ({k}, {far})",
    "b == 1 and {a} > {k}",
    "b > 1 or {a} < {k}",
    "isinstance({a}, int) and {a} > {k}",
    "type({a}) is int and {a} > {k}",
)
USES = (
    "x[:, : max({a}, 1)]",
    "x[:, -min(max({a}, 1), x.shape[1]) :]",
    "x[:, :: abs({a}) % 3 + 1]",
    "pad(x, abs({a}) % 200)",
    "x * ({a})",
    "x + 1.0 / (abs({a}) + 1)",
    "x * 2.0 if {condition} else x + 1.0",
    "x[:, 1:] if {condition} else x * 1.0",
)
LEAVES = ("n", "n", "n", "m", "b", "x.shape[1]", "count(x) // b")


def program(seed):
    rng = random.Random(seed)

    def filled(template, depth):
        return template.format(
            a=number(depth),
            b=number(depth),
            condition=filled(rng.choice(CONDITIONS), 0) if "condition" in template else "",
            k=rng.choice([8, 16, 20, 32, 50, 64, 100]),
            far=rng.choice([256, 512, 1000, 4096]),
            small=rng.choice([2, 3, 5]),
            share=rng.choice([0.75, 0.3, 0.5, 1.1]),
        )

    def number(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice(LEAVES)
        return f"({filled(rng.choice(NUMBERS), depth - 1)})"

    steps = [filled(rng.choice(USES), rng.choice([1, 1, 2])) for _ in range(rng.choice([1, 2]))]
    lines = ["(b, n), m = x.shape, x[:, ::3].shape[1]", *(f"x = {step}" for step in steps)]
    return "\n    ".join(["def model(x):", *lines, "return x"])


def model_of(code, framework):
    names = {"__name__": "drawn", "math": math, "np": np}
    if framework == "nnabla":
        import nnabla.functions as F

        names.update(pad=lambda x, width: F.pad(x, (0, width)), count=lambda x: x.size)
    elif framework == "numpy":
        names.update(pad=lambda x, width: tc.pad(x, (0, width)), count=lambda x: math.prod(x.shape))
    else:
        pad = __import__(framework).nn.functional.pad
        names.update(pad=lambda x, width: pad(x, (0, width)), count=lambda x: x.numel())
    exec(code, names)
    if framework != "numpy":
        return names["model"]

    class Written(tc.nn.Module):
        def forward(self, x):
            return names["model"](x)

    return tc.nn.build(Written(), "numpy")


def shapes_to_try(example):
    lengths = {*range(1, 3 * example), *(example * by for by in (5, 10, 33, 100, 1000))}
    lengths |= {edge + gap for edge in (64, 100, 128, 256, 512, 1000, 4096) for gap in (-1, 0, 1)}
    lengths |= set(range(100, 2000, 110))
    shapes = [(batch, length) for length in sorted(lengths) for batch in (1, 3)]
    return shapes + [(batch, example) for batch in (2, 8, 16, 21, 33, 64, 101, 300, 2000)]


def outcomes(seed, framework):
    """How many sizes the port serves and refuses. It asserts that all which it serves are right."""
    code, length = program(seed), random.Random(seed).choice([12, 20, 24, 40])
    source, reference = model_of(code, framework), model_of(code, "numpy")
    data = np.random.default_rng(seed).standard_normal(1000 * 2 * length * 2).astype("float32")
    example = tc.asarray(data[: 2 * length].reshape(2, length), framework)
    try:
        model = tc.capture(source, (example,), {0: 1})
    except tc.PortError:
        return 0, 0
    assert model.verify("numpy").ok, code
    port = model.build("numpy")
    served = refused = 0
    for shape in shapes_to_try(length):
        x = data[: math.prod(shape)].reshape(shape)
        try:
            found = port(x)
        except tc.Error:
            refused += 1
            continue
        wanted = reference(x)
        assert found.shape == wanted.shape, f"at {shape}:\n{code}"
        assert np.allclose(found, wanted, rtol=1e-5, atol=1e-6), f"at {shape}:\n{code}"
        if served % 25 == 0:
            assert_types_hold(model, model._mode, [x])
        served += 1
    return served, refused
