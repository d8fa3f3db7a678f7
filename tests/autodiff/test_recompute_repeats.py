"""A region that does something else when it runs again gives the right gradient, or an error."""

import gc
import itertools
import random
import threading
import weakref

import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc

SIZE = 10_000
rerunning = pytest.mark.parametrize("name", ["numpy", "torch", "oneflow"])


def gradient_of(fn, x):
    out, pullback = tc.vjp(lambda x: tc.recompute(fn, x), x)
    return tc.to_numpy([out, *pullback(tc.ones_like(out))])


def times(factors, x):
    return tc.mul(x, tc.asarray(factors, dtype="float32", like=x))


@pytest.mark.parametrize(
    "draw", [lambda: np.random.standard_normal(SIZE), lambda: np.full(SIZE, random.random())]
)
def test_draws_from_the_global_generators_replay(array, draw):
    random.seed(0)
    out, gradient = gradient_of(lambda x: times(draw(), x), array(np.ones(SIZE, "float32")))
    assert_allclose(gradient, out)
    assert not np.allclose(draw(), out)


@rerunning
@pytest.mark.parametrize("start", [0.0, 1.0])
@pytest.mark.parametrize("kind", ["generator", "order", "one element", "shape"])
def test_other_changes_are_refused(name, kind, start):
    rng, calls = np.random.default_rng(0), itertools.count(1)
    factors = {
        "generator": lambda: rng.random(SIZE),
        "order": lambda: rng.permutation(SIZE),
        "one element": lambda: 1 + (np.arange(SIZE) == next(calls)),
        "shape": lambda: np.ones((next(calls), SIZE)),
    }[kind]
    with pytest.raises(tc.ArgumentError, match=r"^recompute: fn must do the same"):
        gradient_of(lambda x: times(factors(), x), tc.full((SIZE,), start, backend=name))


@rerunning
def test_a_counter_is_refused(name):
    calls = itertools.count(1)
    with pytest.raises(tc.ArgumentError, match="must do the same"):
        gradient_of(lambda x: tc.sin(tc.mul(x, next(calls))), tc.ones(3, backend=name))


@rerunning
def test_a_closure_over_a_loop_variable_is_refused(name):
    def chain(x, weights):
        for weight in weights:
            x = tc.recompute(lambda x: tc.mul(x, weight), x)  # noqa: B023
        return x

    x, *weights = (tc.asarray(value, name) for value in (1.0, 2.0, 3.0))
    with pytest.raises(tc.ArgumentError, match="must do the same"):
        tc.grad(chain, (0, 1))(x, weights)


@rerunning
def test_draws_of_another_thread_are_not_rewound(name):
    drawn, stop = [], threading.Event()
    idle = threading.Thread(target=stop.wait)
    idle.start()

    def region(x):
        other = threading.Thread(target=lambda: drawn.append(np.random.random()))
        other.start()
        other.join()
        return tc.sin(tc.sin(x))

    try:
        gradient_of(region, tc.ones(3, backend=name))
    finally:
        stop.set()
        idle.join()
    assert len({*drawn, np.random.random()}) == 3


def test_numpy_code_that_draws_inside_a_region(array):
    rng = np.random.default_rng(0)
    noisy = tc.numpy_function(lambda x: x * rng.random(SIZE), lambda g, out, x: (g * out / x,))
    x = array(np.ones(SIZE, "float32"), requires_grad=True)

    def region(x):
        return tc.square(tc.mul(noisy(x), 1.5))

    if array.backend != "nnabla":
        with pytest.raises(tc.ArgumentError, match="must do the same"):
            gradient_of(region, x)
        return
    out, gradient = gradient_of(region, x)
    assert_allclose(gradient, 2 * out, rtol=1e-5)
    if hasattr(x, "d"):
        out = tc.recompute(region, x)
        out.forward(clear_no_need_grad=True)
        values = out.d.copy()
        x.grad.zero()
        out.backward(clear_buffer=True)
        assert_allclose(x.g, 2 * values, rtol=1e-5)


def test_a_compiled_region_that_falls_back_to_eager_is_checked():
    rng = np.random.default_rng(0)
    noisy = torch.compiler.disable(lambda x: times(rng.random(SIZE), x))
    torch.compiler.reset()
    compiled = torch.compile(lambda x: tc.recompute(noisy, x), backend="eager")
    with pytest.raises(tc.ArgumentError, match="must do the same"):
        compiled(torch.ones(SIZE, requires_grad=True)).sum().backward()


def test_a_write_to_a_saved_tensor_is_refused():
    with pytest.raises(tc.ArgumentError, match="wrote in place"):
        gradient_of(lambda x: x.exp().mul_(2), torch.ones(3))


@pytest.mark.parametrize("autocast", [False, True])
def test_native_layers_with_state_and_workspaces_repeat(autocast):
    layers = [torch.nn.BatchNorm1d(40), torch.nn.RReLU(), torch.nn.Linear(32, 32)]
    layers.append(torch.nn.TransformerEncoderLayer(32, 2, 32, batch_first=True))
    front, lstm = torch.nn.Sequential(*layers), torch.nn.LSTM(32, 32)

    def model(x):
        hidden = front(x).float()
        with torch.autocast("cpu", enabled=False):
            return torch.fft.rfft(lstm(hidden)[0]).abs()

    def gradient(region):
        torch.manual_seed(0)
        x = torch.randn(8, 40, 32, requires_grad=True)
        with torch.autocast("cpu", enabled=autocast):
            loss = region(model, x).sum()
        return torch.autograd.grad(loss, x), torch.rand(1)

    torch.testing.assert_close(gradient(tc.recompute), gradient(lambda fn, x: fn(x)))


@pytest.mark.parametrize("framework", [torch, flow])
def test_the_statistics_of_a_native_norm_move_once(framework):
    def results(region):
        norm = framework.nn.BatchNorm1d(3)
        x = framework.tensor(np.arange(12, dtype="float32").reshape(4, 3), requires_grad=True)
        region(lambda x: norm(norm(x).sin()).sin(), x).sum().backward()
        return tc.to_numpy([x.grad, *norm.buffers()])

    for found, expected in zip(results(tc.recompute), results(lambda fn, x: fn(x)), strict=True):
        assert_allclose(found, expected, rtol=1e-6)


def test_intermediates_go_at_once_and_arguments_after_the_pass():
    inside = []

    def region(x):
        hidden = x.exp()
        inside.append(weakref.ref(hidden.untyped_storage()))
        return hidden.sin()

    gc.disable()
    try:
        x = torch.ones(SIZE, requires_grad=True) * 1
        out, argument = tc.recompute(region, x), weakref.ref(x)
        del x
        assert inside[0]() is None
        out.sum().backward()
        assert inside[1]() is None and argument() is None
    finally:
        gc.enable()
