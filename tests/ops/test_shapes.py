"""Shape ops: high ranks, the cost of many pieces, and agreement with torch's own functions."""

import numpy as np
import pytest
import torch

import tensorcompat as tc
from tensorcompat.core.dispatch import OPS
from tensorcompat.extend import load_backend

AT_HIGH_RANK = [
    ("permute", (tuple(range(11, -1, -1)),)),
    ("transpose", (1, 10)),
    ("broadcast_to", ((2, *[2] * 12),)),
    ("tile", ((2, 1, 2),)),
    ("flip", ((0, 5, 10),)),
    ("roll", (1, 5)),
    ("pad", ((0, 1, 1, 0), "reflect")),
    ("diagonal", (0, 0, 10)),
    ("unfold", (5, 2, 1)),
    ("overlap_add", (5, 1)),
    ("getitem", ((slice(1, None), ..., [1, 0, 1], None, slice(None, None, -1)),)),
]


@pytest.mark.parametrize(("op", "args"), AT_HIGH_RANK, ids=[op for op, _ in AT_HIGH_RANK])
def test_twelve_axes(backend, op, args):
    shape = (2, 2, 1, 2, 2, 2, 1, 2, 2, 2, 2, 2)
    data = np.arange(2**10, dtype="float32")

    def function(flat):
        return tc.flatten(getattr(tc, op)(tc.reshape(flat, shape), *args))

    out, pullback = tc.vjp(function, tc.asarray(data, backend))
    expected = OPS[op].reference(data.reshape(shape), *args).reshape(-1)
    found, (gradient,) = tc.to_numpy((out, pullback(out)))
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(gradient, tc.vjp(function, data)[1](expected)[0])


def test_twenty_axes_that_cannot_be_merged(backend):
    data = np.arange(2**20, dtype="float32").reshape((2,) * 20)
    out = tc.flatten(tc.permute(tc.asarray(data, backend), range(19, -1, -1)))
    np.testing.assert_array_equal(tc.to_numpy(out), data.T.reshape(-1))


def test_oneflow_refuses_more_axes_than_it_holds():
    with pytest.raises(tc.UnsupportedError, match="at most 20 axes"):
        tc.reshape(tc.ones(1, backend="oneflow"), (1,) * 21)


def test_the_gradient_of_many_pieces_takes_few_passes(monkeypatch):
    kernels, written = load_backend("numpy").kernels, []
    native = kernels["cat"]

    def counted(*parts, dim):
        written.append(sum(x.size for x in parts))
        return native(*parts, dim=dim)

    monkeypatch.setitem(kernels, "cat", counted)
    pieces, pullback = tc.vjp(tc.unbind, np.arange(256.0))
    np.testing.assert_array_equal(pullback(pieces)[0], np.arange(256.0))
    assert 0 < sum(written) <= 16 * 256


def test_unused_pieces_get_no_gradient(framework):
    x = tc.asarray(np.ones((4, 2), "float32"), framework, requires_grad=True)
    loss = tc.add(tc.sum(tc.unbind(x)[2]), tc.sum(tc.chunk(x, 2, 1)[0]))
    (gradient,) = load_backend(framework).autodiff.backward(loss, [x])
    assert tc.to_numpy(gradient).tolist() == [[1, 0], [1, 0], [2, 1], [1, 0]]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(-1, 2), (2, -3), (-1, -1), (1, 2, -2, 1), (0, 3, 2, 0)])
def test_pad_crops_as_torch_does(mode, widths):
    x = torch.arange(20.0).reshape(1, 4, 5)
    expected = torch.nn.functional.pad(x, widths, mode)
    np.testing.assert_array_equal(tc.pad(x.numpy(), widths, mode), expected)


def test_overlap_add_is_the_adjoint_of_unfold():
    rng = np.random.default_rng(0)
    x, windows = rng.standard_normal((11, 2)), rng.standard_normal((3, 2, 3))
    added = tc.overlap_add(windows, 0, 3, 2, length=11)
    assert np.vdot(tc.unfold(x, 0, 3, 3, 2), windows) == pytest.approx(np.vdot(x, added))


class Pipeline(torch.nn.Module):
    def forward(self, x, index):
        y = tc.pad(tc.getitem(x, (..., slice(-2, None, -1))), (2, -1), "reflect")
        y = tc.setitem(y, (slice(None), [0, -1]), tc.gather(x, 1, index))
        y = tc.overlap_add(tc.unfold(tc.roll(y, 1, 1), 1, 3, 1), 1, 2)
        y = tc.stack(tc.split(y, [1, y.shape[1] - 2, 1], 1)[::2])
        return y, tc.istft(tc.stft(x, 8), 8, length=x.shape[1])


def test_an_export_serves_other_sizes():
    def inputs(batch, length):
        return torch.randn(batch, length), torch.ones(batch, 2, dtype=torch.int64)

    dynamic = torch.export.Dim.DYNAMIC
    shapes = ({0: dynamic, 1: dynamic}, {0: dynamic})
    exported = torch.export.export(Pipeline(), inputs(3, 20), dynamic_shapes=shapes).module()
    for other in (inputs(5, 32), inputs(2, 27)):
        torch.testing.assert_close(exported(*other), Pipeline()(*other))


def test_very_many_parts_keep_their_order_and_their_gradients(array):
    values = np.arange(600, dtype=np.float32)
    sizes = [1] * 512 + [88]
    out, pullback = tc.vjp(lambda x: tc.cat(tc.split(x, sizes)[::-1]), array(values))
    found, (gradient,) = tc.to_numpy((out, pullback(out)))
    assert found.tolist() == [*range(512, 600), *range(511, -1, -1)]
    assert gradient.tolist() == values.tolist()


@pytest.mark.parametrize("far", [2**62, 2**62 + 1, 2**63 - 1])
def test_shifts_and_steps_near_the_end_of_int64(backend, far):
    data = np.arange(6, dtype="float32").reshape(2, 3)
    x = tc.asarray(data, backend)
    for shift in (far, -far):
        np.testing.assert_array_equal(
            tc.to_numpy(tc.roll(x, shift, 1)), np.roll(data, shift % 3, 1)
        )
        np.testing.assert_array_equal(tc.to_numpy(tc.roll(x, shift)), np.roll(data, shift % 6))
    np.testing.assert_array_equal(tc.to_numpy(tc.unfold(x, 0, 1, far, far)), data[:1, :, None])
    np.testing.assert_array_equal(tc.to_numpy(tc.unfold(x, 0, 2, far)), data.T[None])


def test_spaced_numbers_may_span_more_than_float32_holds(backend):
    for found, expected in [
        (tc.linspace(-3e38, 3e38, 5, backend=backend), [-3e38, -1.5e38, 0, 1.5e38, 3e38]),
        (tc.linspace(-3e38, 3e38, 2, backend=backend), [-3e38, 3e38]),
        (tc.arange(-3e38, 3e38, 2e38, backend=backend), [-3e38, -1e38, 1e38]),
        (tc.arange(1.0, 2.0, 1e39, backend=backend), [1]),
    ]:
        np.testing.assert_allclose(tc.to_numpy(found), expected, rtol=1e-6)


def test_an_integer_beyond_int64_serves_as_a_float_argument(array):
    x = array([1.0, 3.0])
    assert tc.to_numpy(tc.var(x, correction=-(2**70))) == pytest.approx(2.0**-69, abs=0, rel=1e-6)
    assert tc.to_numpy(tc.sub(x, x, alpha=-(2**63))) == pytest.approx([2.0**63, 3 * 2.0**63])
