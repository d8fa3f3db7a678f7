"""nnabla's kernels keep running sums, which drift most when the terms are equal."""

import nnabla as nn
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorcompat as tc

MANY = 100_000


def equal(*shape):
    return np.full(shape, 0.1, "float32")


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, "float32")


def places(count, *shape):
    return np.random.default_rng(0).integers(0, count, shape)


def roi_align(boxes, *args):
    return lambda x: tc.roi_align(x, tc.asarray(boxes, like=x, dtype=tc.dtype_of(x)), *args)


CALLS = {
    "scatter_add": (
        lambda x, i, s: tc.scatter_add(x, 0, i, s),
        equal(3),
        places(3, MANY),
        equal(MANY),
    ),
    "scatter_add of rows": (
        lambda x, i, s: tc.scatter_add(x, 1, i, s),
        *(noise(2, 50_000), places(9000, 2, 5000), noise(2, 5000)),
    ),
    "embedding": (tc.embedding, places(2, MANY), noise(5, 2)),
    "gather": (lambda x, index: tc.gather(x, 1, index), noise(2, 3), places(2, 2, MANY)),
    "as_strided": (lambda x: tc.as_strided(x, (MANY,), (0,)), noise(2)),
    "nearest": (lambda x: tc.interpolate(x, scale_factor=32), noise(1, 1, 1, 1, 2)),
    "long product": (tc.matmul, equal(2, 600_000), equal(600_000, 1)),
    "many rows": (tc.linear, equal(2, 300_000, 2), noise(1, 2), noise(1)),
    "many columns": (tc.matmul, noise(1, 2), equal(2, 600_000)),
    "broadcast product": (tc.matmul, equal(MANY, 2, 2), noise(1, 2, 2)),
    "long convolution": (tc.conv1d, equal(1, 1, 4 * MANY), noise(2, 1, 3), noise(2)),
    "large batch": (tc.conv1d, equal(MANY, 1, 3), noise(2, 1, 3), noise(2)),
    "long transposed": (tc.conv_transpose1d, equal(1, 1, 4 * MANY), noise(1, 2, 3), noise(2)),
    "large transposed batch": (tc.conv_transpose1d, equal(MANY, 1, 3), noise(1, 2, 3), noise(2)),
    "large bin": (roi_align([[0, 0, 0, 299, 299]], 1), equal(1, 1, 300, 300)),
    "large bins": (
        roi_align([[1, 10, 20, 199, 299], [0, -5, 3, 80, 70]], (2, 3)),
        noise(2, 2, 300, 200),
    ),
    "many boxes": (roi_align([[0, 0, 0, 1, 1]] * 2000, 7, 1.0, 2), equal(1, 1, 2, 2)),
}


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_native_gradients_match_float64(name, eager):
    function, *arrays = CALLS[name]
    floats = [place for place, array in enumerate(arrays) if array.dtype.kind == "f"]

    def of_floats(*given):
        wide = dict(zip(floats, given, strict=True))
        return function(*(wide.get(place, array) for place, array in enumerate(arrays)))

    out, pullback = tc.vjp(of_floats, *(arrays[place].astype("float64") for place in floats))
    expected = [out, *pullback(np.full_like(out, 0.1))]
    xs = [tc.asarray(x, "nnabla", requires_grad=x.dtype.kind == "f") for x in arrays]
    with nn.auto_forward(eager):
        y = function(*xs)
    value = tc.to_numpy(y)
    y.backward(0.1)
    for found, right in zip([value, *(xs[place].g for place in floats)], expected, strict=True):
        assert_allclose(found, right, rtol=0, atol=4e-5 * np.abs(right).max())


def test_runs_follow_an_index_that_is_fed_later():
    index = tc.asarray(np.arange(MANY), "nnabla")
    out = tc.scatter_add(tc.zeros(MANY, like=index), 0, index, tc.full((MANY,), 0.1, like=index))
    index.d = fed = places(2, MANY) * 7
    assert_allclose(tc.to_numpy(out), 0.1 * np.bincount(fed, minlength=MANY), rtol=2e-5)
