"""Scans, scatters, searches and order statistics, beyond what the conformance suite compares."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.core import trees

_rng = np.random.default_rng(0)
X, Y = _rng.standard_normal((2, 3, 7))
TIES, OTHER_TIES = _rng.integers(-2, 3, (2, 3, 7)) / 2
INDEX = _rng.integers(0, 3, (3, 7))
ODD = np.where(INDEX == 0, np.nan, X)
AS_TORCH = {"torch_gradient": True}

# The op, its arguments, its keywords, and those that only tensorcompat takes.
CALLS = [
    *((op, (TIES, *dim)) for op in ("max", "min", "median") for dim in ((), (1,), (0, True))),
    *((op, (TIES, 1)) for op in ("cumprod", "cummax", "cummin", "logcumsumexp", "mode")),
    *((op, (ODD, 1)) for op in ("max", "median", "nanmedian", "cummax", "cummin")),
    ("max", (TIES, OTHER_TIES)),
    ("argsort", (TIES,), {"descending": True, "stable": True}),
    ("kthvalue", (X, 3)),
    *(
        (op, (x, np.array([0.3, 0.75]), 1, True), {"interpolation": method})
        for op, x in (("quantile", X), ("nanquantile", ODD))
        for method in ("linear", "lower", "higher", "midpoint", "nearest")
    ),
    ("normalize", (X,)),
    ("normalize", (TIES, 1.0, 0, 1.2)),
    ("cosine_similarity", (X, Y[:, :1])),
    ("cosine_similarity", (X, Y, -1, 2.5), {}, AS_TORCH),
    *(("searchsorted", (np.sort(TIES), OTHER_TIES), {"right": right}) for right in (False, True)),
    ("bincount", (INDEX[0], None, 5)),
    *(("nonzero", (TIES,), {"as_tuple": as_tuple}) for as_tuple in (False, True)),
    ("repeat_interleave", (X, 2)),
    ("repeat_interleave", (X, INDEX[0], 1)),
    ("repeat_interleave", (INDEX[0],)),
    ("unique", (INDEX, True, True, True)),
    ("unique_consecutive", (INDEX, True, True)),
    ("scatter", (X, 1, INDEX, Y), {}, AS_TORCH),
    ("scatter", (X, 0, INDEX[:1], 2.5)),
    *(
        ("scatter_reduce", (TIES, 1, INDEX, OTHER_TIES, how), {"include_self": own}, AS_TORCH)
        for how, own in itertools.product(("sum", "prod", "mean", "amax", "amin"), (False, True))
    ),
    ("masked_scatter", (X, X[0] > 0, Y)),
    *(
        ("embedding_bag", (INDEX[0], TIES, np.array([0, 3, 3])), {"mode": mode, "padding_idx": 1})
        for mode in ("sum", "mean", "max")
    ),
]


def observed(function, args, options, backend):
    """The results, and the gradients of a projection of the first."""
    tensors = [tc.asarray(x, backend) if isinstance(x, np.ndarray) else x for x in args]
    results = tc.to_numpy(trees.leaves(function(*tensors, **options)))
    if results[0].dtype.kind != "f" or not np.isfinite(results[0]).all():
        return results
    weights = tc.asarray(np.random.default_rng(1).standard_normal(results[0].shape), backend)

    def projection(traced):
        given = [traced.get(at, x) for at, x in enumerate(tensors)]
        return tc.sum(tc.mul(trees.leaves(function(*given, **options))[0], weights))

    floats = {at: tensors[at] for at, x in enumerate(args) if getattr(x, "dtype", 0) == "float64"}
    return [*results, *tc.to_numpy(tc.grad(projection)(floats)).values()]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_it_agrees_with_torch(call):
    op, args, options, own = (*call, {}, {})[:4]
    native = getattr(F if op in ("normalize", "embedding_bag") else torch, op)
    expected = observed(native, args, options, "torch")
    for backend in ("numpy", "torch"):
        found = observed(getattr(tc, op), args, options | own, backend)
        for one, other in zip(found, expected, strict=True):
            assert (one.shape, one.dtype) == (other.shape, other.dtype)
            assert_allclose(one, other, 1e-9, 1e-12)


def test_a_static_graph_takes_new_values_until_they_change_a_shape():
    for function, first, same_shape, other_shape in (
        (tc.nonzero, [1, 0, 2], [0, 3, 1], [1, 1, 1]),
        (tc.nonzero, [0, 0, 0], [0, 0, 0], [0, 1, 0]),
        (tc.bincount, [1, 0, 2], [2, 2, 0], [1, 1, 0]),
        (tc.repeat_interleave, [1, 0, 2], [0, 3, 0], [1, 0, 1]),
        (lambda x: tc.sum(tc.repeat_interleave(x, x)), [0, 0, 0], [0, 0, 0], [0, 2, 0]),
        (tc.unique, [1, 1, 2], [5, 0, 5], [1, 2, 3]),
        (lambda x: tc.unique(x, return_counts=True)[1], [1, 1, 2], [5, 0, 5], [1, 1, 1]),
    ):
        out = function(x := tc.asarray(first, "nnabla"))
        x.d = same_shape
        assert_array_equal(tc.to_numpy(out), function(np.array(same_shape)))
        x.d = other_shape
        with pytest.raises(tc.ArgumentError, match="static graph"):
            tc.to_numpy(out)


def test_the_other_ops_read_no_value_while_a_graph_is_built():
    for op, args, *options in CALLS:
        if op in ("bincount", "nonzero", "repeat_interleave", "unique", "unique_consecutive"):
            continue
        args = [x.astype("float32") if getattr(x, "dtype", 0) == "float64" else x for x in args]
        arrays = {at: x for at, x in enumerate(args) if isinstance(x, np.ndarray)}
        fed = {at: tc.asarray(np.zeros_like(x), "nnabla") for at, x in arrays.items()}
        options = options[0] if options else {}
        out = getattr(tc, op)(*(fed.get(at, x) for at, x in enumerate(args)), **options)
        for at, x in arrays.items():
            fed[at].d = x
        expected = trees.leaves(getattr(tc, op)(*args, **options))
        for one, other in zip(tc.to_numpy(trees.leaves(out)), expected, strict=True):
            assert_allclose(one, other, 1e-5, 1e-6, err_msg=op)


def test_counts_that_no_memory_could_hold_are_refused():
    for backend in ("numpy", "torch", "oneflow"):
        with pytest.raises(tc.ArgumentError, match="too large"):
            tc.bincount(tc.asarray([10**14], backend))
        with pytest.raises(tc.ArgumentError, match="overflow"):
            tc.repeat_interleave(tc.asarray([2**62] * 4, backend))


def test_a_masked_start_has_a_gradient(array):
    slope = tc.grad(lambda x: tc.getitem(tc.logcumsumexp(x, 0), -1))
    assert_allclose(tc.to_numpy(slope(array([-np.inf, -np.inf, 1e4, 1e4]))), [0, 0, 0.5, 0.5])


@pytest.mark.parametrize("factor", [5000, 1e30])
def test_a_zero_settles_the_products_after_it(array, factor):
    assert_array_equal(tc.to_numpy(tc.cumprod(array([0] + [factor] * 3), 0)), [0] * 4)
