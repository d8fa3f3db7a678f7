"""Records a torch expression with a variable batch, and compares its graph with eager torch."""

import numpy as np
import torch
import torch.nn.functional as F
import torchvision

import tensorcompat as tc
from support.graphs import assert_types_of
from tensorcompat.core import trees
from tensorcompat.ir.program import Program
from tensorcompat.porting.capture import axes
from tensorcompat.porting.ported_module import build
from tensorcompat.porting.source.interface import Examples
from tensorcompat_torch.frontend.source import TorchSource

RECORDED = {"batch": 3, "length": 24}
TRIED = {"batch": 5, "length": 31}


def normal(rng, shape):
    return rng.standard_normal(shape).astype("float32")


def halves(rng, shape):
    """Many ties and zeros, and values on the kinks of activations."""
    return (rng.integers(-3, 4, shape) / 2).astype("float32")


def between_0_and_1(rng, shape):
    return rng.uniform(0.02, 0.98, shape).astype("float32")


def with_nan_and_inf(rng, shape):
    values = halves(rng, shape)
    values[0, :4] = np.nan, np.inf, -np.inf, np.nan
    return values


def partly_silent(rng, shape):
    values = normal(rng, shape)
    values[0] = 0
    return values


def integers(low, high):
    return lambda rng, shape: rng.integers(low, high, shape)


# The tensors that an expression may name.
INPUTS = {
    "x": (normal, ("batch", 6)),
    "y": (normal, ("batch", 6)),
    "t": (halves, ("batch", 6)),
    "u": (halves, ("batch", 6)),
    "p": (between_0_and_1, ("batch", 6)),
    "odd": (with_nan_and_inf, ("batch", 6)),
    "i": (integers(-40, 40), ("batch", 6)),
    "j": (integers(0, 6), ("batch", 6)),
    "mask": (lambda rng, shape: rng.random(shape) < 0.5, ("batch", 6)),
    "labels": (integers(0, 6), ("batch",)),
    "v": (normal, (6,)),
    "m": (normal, (6, 6)),
    "wave": (normal, ("batch", "length")),
    "quiet": (partly_silent, ("batch", "length")),
    "series": (normal, ("batch", 4, "length")),
    "image": (normal, ("batch", 4, 6, 7)),
    "tied": (halves, ("batch", 4, 6, 7)),
    "strip": (normal, ("batch", 2, 5, "length")),
    "volume": (halves, ("batch", 4, 5, 6, 7)),
    "kernel": (normal, (4, 2, 3, 2, 3)),
    "grid": (normal, ("batch", 2, 5, 3)),
    "tied_grid": (halves, ("batch", 2, 5, 2)),
    "pairs": (normal, ("batch", 6, 2)),
    "tied_pairs": (halves, ("batch", 6, 2)),
}
NAMES = {
    "torch": torch,
    "F": F,
    "fft": torch.fft,
    "special": torch.special,
    "vision": torchvision.ops,
    "as_complex": torch.view_as_complex,
    "inf": np.inf,
}


def lines(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]


def _arrays(names, sizes):
    arrays = {}
    for name in names:
        make, shape = INPUTS[name]
        arrays[name] = make(
            np.random.default_rng(list(name.encode())), [*map(sizes.get, shape, shape)]
        )
    return arrays


def _function_of(expression):
    code = compile(expression, expression, "eval")

    def function(**tensors):
        results = trees.leaves(eval(code, {**NAMES, **tensors}))
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in results]

    words = expression.translate({ord(mark): " " for mark in "()[],-~*/=:"}).split()
    return function, sorted({word.partition(".")[0] for word in words} & INPUTS.keys())


def recorded(expression):
    function, names = _function_of(expression)
    fixed = axes.examples_from(_arrays(names, RECORDED), ())
    groups = {}
    for position, name in enumerate(names):
        for axis, size in enumerate(INPUTS[name][1]):
            if size in RECORDED:
                groups.setdefault(size, []).append((position, axis))
    examples = Examples(axes._with_groups(fixed, groups).signature, fixed.arrays)
    return Program(examples.signature, {"eval": TorchSource(function).record("eval", examples)})


def _observed(function, arrays, backend):
    """The results, and the gradients of a random projection of each."""
    tensors = {name: tc.asarray(array, backend) for name, array in arrays.items()}
    floats = {name: x for name, x in tensors.items() if arrays[name].dtype.kind == "f"}
    found = []

    def projection(traced):
        rng, results = np.random.default_rng(0), function(**{**tensors, **traced})
        found.extend(tc.to_numpy(results))
        total = tc.zeros((), backend=backend)
        for x, array in zip(results, found, strict=True):
            if array.dtype.kind == "f":
                weights = tc.asarray(normal(rng, array.shape), like=x)
                total = tc.add(total, tc.sum(tc.mul(x, weights)))
        return total

    if not floats:
        return tc.to_numpy(function(**tensors)), {}
    return found, tc.to_numpy(tc.grad(projection)(floats))


def _assert_close(found, wanted, what, tolerance):
    assert found.shape == wanted.shape, what
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(found, wanted, what)
        return
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(found, wanted, 0, tolerance * scale, err_msg=what)


def assert_ports(expression, backend="numpy", *, gradients=True):
    function, names = _function_of(expression)
    arrays = _arrays(names, TRIED)
    wanted, wanted_gradients = _observed(function, arrays, "torch")
    program = recorded(expression)
    assert_types_of(program, "eval", {}, RECORDED, [*arrays.values()])
    found, slopes = _observed(build(program, {}, backend, "eval"), arrays, backend)
    for position, (result, original) in enumerate(zip(found, wanted, strict=True)):
        assert result.dtype == original.dtype, f"result {position}"
        _assert_close(result, original, f"result {position}", 1e-5)
    for name, original in wanted_gradients.items() if gradients else ():
        _assert_close(slopes[name], original, f"gradient of {name}", 2e-5)
