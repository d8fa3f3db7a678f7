"""Equal terms are a running sum's worst, since each addition rounds the same way."""

import itertools
import math

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.oracle.expectations import Oracle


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


LONG = 200_003
PRODUCTS = {
    "matmul": lambda a, b: tc.matmul(a, b),
    "linear": lambda a, b: tc.linear(a, tc.transpose(b, 0, 1)),
    "einsum": lambda a, b: tc.einsum("ij,jk", a, b),
    "batches": lambda a, b: tc.matmul(a[None, None], b[None])[0, 0],
    "left batch": lambda a, b: tc.matmul(a[:, None], b)[:, 0],
    "right batch": lambda a, b: tc.matmul(a, b.T[..., None])[..., 0].T,
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("sizes", [(3, LONG, 4), (LONG, 3, 4), (3, 4, LONG), (1, 2**18, 1)])
def test_a_thin_product_and_its_gradients_on_torch(name, sizes):
    rows, inner, columns = sizes
    rng = np.random.default_rng(0)
    # Nearly equal, so that they drift, and yet a misplaced element shows.
    a, b, cotangent = (
        np.where(rng.random(shape) < 0.001, 3, level).astype("float32")
        for shape, level in (((rows, inner), 0.1), ((inner, columns), 1.3), ((rows, columns), 0.7))
    )
    out, pullback = tc.vjp(PRODUCTS[name], tc.asarray(a, "torch"), tc.asarray(b, "torch"))
    found = tc.to_numpy([out, *pullback(tc.asarray(cotangent, "torch"))])
    for result, (x, y) in zip(found, [(a, b), (cotangent, b.T), (a.T, cotangent)], strict=True):
        np.testing.assert_allclose(result, x.astype("float64") @ y, rtol=1e-5)
