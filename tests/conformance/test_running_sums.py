"""Equal terms are a running sum's worst, since each addition rounds the same way."""

import itertools
import math

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat_conformance.case import Case
from tensorcompat_conformance.oracle import Oracle


def nearly_level(length):
    return np.random.default_rng(0).random((8, 1)) * 3 + np.eye(8, length)


def excess(backend, op, x, *options):
    case = Case(op, x.dtype.name, [{"leaf": 0}, *options], {}, [x], ["plain"])
    case.labels.append("long reduction")
    # As in a check, which takes further runs before a narrow failure counts.
    (oracle := Oracle(case)).resample("value")
    (expected,) = oracle.expected("value")
    return expected.excess(tc.to_numpy(getattr(tc, op)(tc.asarray(x, backend), *options))).max()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", [("softmax",), *(("vector_norm", p) for p in (0.5, 1, 2, -1))])
def test_along_an_axis_on_torch(call, dtype):
    op, *options = call
    for length, dim in itertools.product((64, 256, 1024, 4096, 16384), (0, 1)):
        x = np.ascontiguousarray(nearly_level(length) if dim else nearly_level(length).T, dtype)
        assert excess("torch", op, x, *options, dim) <= 1, (length, dim)


CALLS = {
    "avg_pool1d": lambda n: ((8, 2 * n), n),
    "adaptive_avg_pool1d": lambda n: ((8, 2 * n), 2),
    "adaptive_avg_pool2d": lambda n: ((1, 8, 16, n // 4), 2),
    "cumsum": lambda n: ((8, n), 1),
    "layer_norm": lambda n: ((8, n), (n,)),
}


@pytest.mark.parametrize("op", CALLS)
def test_long_windows_and_rows(op, backend):
    for length in (256, 1024, 3200, 20_000):
        shape, option = CALLS[op](length)
        x = nearly_level(math.prod(shape) // 8).astype("float32").reshape(shape)
        assert excess(backend, op, x, option) <= 1, length
