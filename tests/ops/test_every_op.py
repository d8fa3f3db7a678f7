"""What must hold for each op, beyond what the conformance suite compares."""

import doctest
import functools
import inspect

import numpy as np
import pytest
import torch

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.tolerance import noise_level
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog

every_op = pytest.mark.parametrize("op", sorted(OPS))


@functools.cache
def cases_of(op, count=12):
    dtypes = catalog()[op].dtypes
    dtypes = ["float32"] if "float32" in dtypes else dtypes
    return list(valid_cases(op, dtypes, count, "tests").cases())


def largest_case(op):
    return max(cases_of(op), key=lambda case: sum(min(x.size, 40) for x in case.leaves))


def as_lists(result):
    return tc.to_numpy(trees.leaves(result))


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("name", [name for name in tc.__all__ if "Error" not in name])
def test_the_docstring_example_runs(name):
    (test,) = doctest.DocTestFinder(recurse=False).find(
        getattr(tc, name), globs={"tc": tc, "np": np}
    )
    assert test.examples
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


@every_op
def test_it_is_exported_typed_and_has_cases(op):
    signature = inspect.signature(getattr(tc, op))
    assert all(p.annotation is not p.empty for p in signature.parameters.values())
    assert signature.return_annotation is not signature.empty
    assert catalog()[op].invalid


@every_op
def test_tensors_of_two_frameworks_are_refused(op):
    for case in cases_of(op):
        for stranger in range(len(case.leaves) if len(case.leaves) > 1 else 0):
            leaves = [x if i == stranger else torch.tensor(x) for i, x in enumerate(case.leaves)]
            with pytest.raises(tc.ArgumentError, match=f"^{op}: .*one framework"):
                case.call(leaves, "torch")
    with pytest.raises(tc.ArgumentError, match=f"^{op}: "):
        case = largest_case(op)
        args, kwargs = case.arguments(case.viewed(), "numpy")
        getattr(tc, op)(object(), *args[1:], **kwargs)


@every_op
def test_it_runs_on_the_meta_device(op):
    for case in cases_of(op):
        expected = trees.leaves(case.call(case.leaves, "numpy"))
        leaves = [torch.tensor(x, device="meta") for x in case.leaves]
        if "boolean mask" in case.labels:  # The result's shape depends on the values.
            continue
        found = trees.leaves(case.call(leaves, "torch"))
        assert [(tuple(x.shape), tc.dtype_of(x)) for x in found] == [
            (x.shape, x.dtype.name) for x in expected
        ]
        assert all(x.is_meta for x in found) or not leaves


# A free size may be long, so an export takes the way that eager calls take only on long axes.
SUMMED_OTHERWISE_IF_FREE = (
    *("cosine_similarity", "embedding_bag", "normalize", "scatter_reduce"),
    "adaptive_avg_pool3d",
    *("cross_entropy", "einsum", "interpolate", "log_softmax", "scatter_add"),
)


class Caller(torch.nn.Module):
    def __init__(self, case):
        super().__init__()
        self.function, self.case = getattr(tc, case.op), case

    def forward(self, tensors):
        args, kwargs = self.case.arguments(tensors, "torch")
        return trees.leaves(self.function(*args, **kwargs))


@every_op
def test_it_compiles_as_one_graph_and_exports_with_dynamic_sizes(op):
    cases = [case for case in cases_of(op) if "boolean mask" not in case.labels]
    if not cases:
        pytest.skip("values always decide the shape of its result")
    case = max(cases, key=lambda case: sum(min(x.size, 40) for x in case.leaves))
    tensors = [torch.tensor(x.copy()) for x in case.viewed()]
    caller = Caller(case)
    expected = as_lists(caller(tensors))

    torch.compiler.reset()
    assert_same(as_lists(torch.compile(caller, fullgraph=True, backend="eager")(tensors)), expected)

    dynamic = [dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO) for x in tensors]
    exported = torch.export.export(caller, (tensors,), dynamic_shapes=(dynamic,))
    found = as_lists(exported.module()(tensors))
    if op not in SUMMED_OTHERWISE_IF_FREE:
        assert_same(found, expected)
    for one, other in zip(found, expected, strict=True):
        peak = np.abs(other[np.isfinite(other)] * 1.0).max(initial=0)
        assert one.dtype == other.dtype
        np.testing.assert_allclose(one, other, 0, noise_level("float32") * peak)
