"""tensorcompat stays out of the way of torch's own machinery."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import tensorcompat as tc


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = torch.nn.Parameter(torch.randn(4, 2, 3))
        self.mixer = torch.nn.Parameter(torch.randn(5, 4))

    def forward(self, x):
        hidden = tc.transpose(tc.sin(tc.conv1d(x, self.filters, padding="same")), 1, 2)
        hidden = tc.linear(tc.layer_norm(hidden, (4,)), self.mixer)
        attended = tc.scaled_dot_product_attention(hidden, hidden, hidden, is_causal=True)
        flat = tc.reshape(tc.cat([attended, tc.gelu(hidden)], -1), (x.shape[0], -1))
        return tc.mean(tc.softmax(flat, -1), 0), tc.as_strided(x, (x.shape[0],), (1,), 1)


def test_views_of_a_contiguous_tensor_copy_nothing():
    x = torch.arange(24.0).reshape(4, 6)[1:]
    for view in (
        tc.as_strided(x, (3, 2), (2, 1), 1),
        tc.unfold(x, 1, 2, 1),
        tc.unfold(x, 1, 2, 1, 2),
    ):
        assert view.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()


def test_one_export_serves_other_sizes():
    model = Model()
    sizes = {0: torch.export.Dim("batch", min=2), 2: torch.export.Dim("time", min=4)}
    exported = torch.export.export(model, (torch.randn(3, 2, 8),), dynamic_shapes=(sizes,))
    other = torch.randn(5, 2, 11)
    assert_close(exported.module()(other), model(other))


def test_one_compiled_graph_serves_other_sizes_and_trains():
    model = Model()

    def loss(x):
        return tc.sum(tc.square(tc.recompute(model, x)[0]))

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for x in (torch.randn(3, 2, 8), torch.randn(5, 2, 11)):
        found, expected = (torch.autograd.grad(fn(x), model.filters) for fn in (compiled, loss))
        assert_close(found, expected)


def test_autocast_passes_through():
    x, weight = torch.randn(1, 2, 8), torch.randn(2, 2, 3)
    with torch.autocast("cpu", torch.bfloat16):
        hidden = tc.conv1d(x, weight)
        assert_close(hidden, F.conv1d(x, weight))
        strided = tc.conv1d(hidden, weight, stride=2, padding="same")
        assert_close(strided, F.conv1d(F.pad(hidden, (0, 1)), weight, stride=2))
        assert_close(tc.matmul(hidden, torch.ones(6)), hidden @ torch.ones(6))
        assert Model()(x)[0].isfinite().all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_passes_through(dtype):
    x = tc.asarray([0.5, 2.0], "torch", dtype=dtype, requires_grad=True)
    assert tc.dtype_of(tc.add(tc.sin(x), 1.0)) == dtype
    assert tc.to_numpy(x).tolist() == [0.5, 2.0]
    assert tc.dtype_of(tc.asarray(x)) == dtype


def test_devices_pass_through_and_must_agree():
    x = tc.asarray([1.0], "torch", device="meta")
    assert tc.zeros(2, like=x).is_meta and tc.asarray([1], like=x).is_meta
    with pytest.raises(tc.ArgumentError, match=r"^add: .*one device; got meta and cpu"):
        tc.add(x, torch.ones(1))
    with pytest.raises(tc.ArgumentError, match="has no values"):
        tc.to_numpy(x)
