"""Indexing: values that are fed to a static graph, large tensors, and designed gradients."""

import nnabla as nn
import numpy as np
import pytest
import torch

import tensorcompat as tc
from tensorcompat.extend import load_backend

LOOKUPS = {
    "embedding": lambda x, index: tc.embedding(index, x),
    "index_select": lambda x, index: tc.index_select(x, 0, index),
    "gather": lambda x, index: tc.gather(x, 0, tc.unsqueeze(index, 1)),
}


@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_an_index_fed_to_a_static_graph_is_checked_on_every_pass(lookup):
    index = tc.asarray([0, 1], "nnabla")
    out = lookup(tc.asarray([[10.0], [20.0], [30.0]], "nnabla"), index)
    for stray in (3, -1, 10**6):
        index.d = [0, stray]
        with pytest.raises(tc.ArgumentError, match=f"each index must be from 0 to 2; got {stray}$"):
            tc.to_numpy(out)
        with pytest.raises(RuntimeError):
            out.forward()
    index.d = [2, 0]
    assert tc.to_numpy(out).tolist() == [[30], [10]]


def test_a_mask_fed_to_a_static_graph_must_keep_its_count():
    x = tc.asarray([1.0, -2.0, 3.0], "nnabla")
    out = tc.getitem(x, tc.gt(x, 0))
    x.d = [-4, 5, 6]
    assert tc.to_numpy(out).tolist() == [5, 6]
    x.d = [4, 5, 6]
    with pytest.raises(tc.ArgumentError, match="must keep the 2 true entries"):
        tc.to_numpy(out)


def test_nnabla_indexes_rightly_beyond_the_integers_of_float32():
    size = 2**24 + 8
    data = np.zeros(size, "float32")
    data[-8:] = np.arange(8)
    x = tc.asarray(data, "nnabla")
    tail, pullback = tc.vjp(lambda x: tc.as_strided(x, (4,), (2,), size - 7), x)
    found, (gradient,) = tc.to_numpy((tail, pullback(tail)))
    assert found.tolist() == [1, 3, 5, 7]
    assert gradient[-8:].tolist() == [0, 1, 0, 3, 0, 5, 0, 7]

    index = tc.asarray([[0], [size // 2 - 1]], "nnabla")
    assert tc.to_numpy(tc.gather(tc.reshape(x, (2, -1)), 1, index)).tolist() == [[0], [7]]
    with pytest.raises(tc.UnsupportedError, match=r"fewer than 2\*\*24"):
        tc.getitem(x, [-1])


def test_nnabla_checks_an_index_that_has_no_values_yet():
    index = nn.Variable((2,))
    out = tc.embedding(tc.astype(index, "int64"), tc.asarray([[1.0], [2.0]], "nnabla"))
    index.d = [1, np.nan]
    with pytest.raises(tc.ArgumentError, match="not finite"):
        tc.to_numpy(out)


def test_a_compiled_graph_refuses_a_negative_index():
    torch.compiler.reset()
    compiled = torch.compile(LOOKUPS["index_select"], fullgraph=True, backend="eager")
    assert compiled(torch.arange(3.0), torch.tensor([2])).tolist() == [2]
    with pytest.raises(RuntimeError, match="an index is out of bounds"):
        compiled(torch.arange(3.0), torch.tensor([-1]))


@pytest.mark.parametrize("padding_idx", [None, -2])
@pytest.mark.parametrize("scale_grad_by_freq", [False, True])
def test_embedding_has_the_gradient_of_torch(framework, padding_idx, scale_grad_by_freq):
    options = {"padding_idx": padding_idx, "scale_grad_by_freq": scale_grad_by_freq}
    index, data = [[0, 2, 2], [1, 0, 2]], np.arange(6, dtype="float32").reshape(3, 2)
    native = torch.tensor(data, requires_grad=True)
    (torch.nn.functional.embedding(torch.tensor(index), native, **options) ** 2).sum().backward()

    weight = tc.asarray(data, framework, requires_grad=True)
    out = tc.embedding(tc.asarray(index, framework), weight, **options)
    (found,) = load_backend(framework).autodiff.backward(tc.sum(tc.mul(out, out)), [weight])
    np.testing.assert_allclose(tc.to_numpy(found), native.grad, rtol=1e-6)
