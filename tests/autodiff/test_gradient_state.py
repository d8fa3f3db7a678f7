"""A gradient leaves nothing behind, and threads do not disturb each other's."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorcompat as tc

eager = pytest.mark.parametrize("name", ["torch", "oneflow"])
X = [10.0, 20.0]


def close(found, expected):
    assert_allclose(tc.to_numpy(found), expected, rtol=1e-5)


def failing(x):
    def backward(*_):
        raise KeyError("midway")

    return tc.custom_vjp(tc.neg, backward)(x)


def caught(fn, x):
    with pytest.raises(KeyError):
        tc.grad(lambda x: tc.add(fn(x), tc.sum(failing(tc.sin(tc.sin(x))))))(x)


ROUTES = {
    "grad": lambda fn, x: tc.grad(fn)(x),
    "jvp": lambda fn, x: tc.jvp(fn, (x,), (x,)),
    "nested": lambda fn, x: tc.grad(lambda x: tc.sum(tc.grad(fn)(x)))(x),
    "recompute": lambda fn, x: tc.grad(lambda x: tc.recompute(fn, x))(x),
    "failing": caught,
}


@eager
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("shared", ["leaf", "result", "argument"])
def test_the_next_backward_pass_starts_from_nothing(name, route, shared):
    leaf = tc.asarray([1.0, 2.0], name, requires_grad=True)
    w = leaf if shared != "result" else leaf * 1.0
    seen = []
    leaf.register_hook(lambda gradient: seen.append(1))
    # Native operators, so that no op of ours sees `w`.
    ROUTES[route](
        lambda x: (x * x * w).sum() + (w * w).sum(),
        w if shared == "argument" else tc.asarray(X, name),
    )
    assert leaf.grad is None and not seen
    w.sum().backward()
    close(leaf.grad, [1, 1])


@eager
def test_a_gradient_penalty_beside_a_second_use_of_the_weight(name):
    w = tc.asarray([1.0, 2.0], name, requires_grad=True)
    out, pullback = tc.vjp(lambda x: (x * w).sum() + (w * w).sum(), tc.asarray(X, name))
    (slope,) = pullback(tc.ones_like(out))
    (out + (slope * slope).sum()).backward()
    close(w.grad, [14, 28])


@eager
def test_a_pullback_serves_again_after_a_failure(name):
    failures = [KeyError()]

    def hook(gradient):
        if failures:
            raise failures.pop()

    out, pullback = tc.vjp(lambda x: tc.grad_hook(x * 2.0, hook)[0] + x, tc.asarray(X, name))
    with pytest.raises(KeyError):
        pullback(tc.ones_like(out))
    close(pullback(tc.ones_like(out))[0], [3, 3])


@eager
@pytest.mark.parametrize("twice", [False, True])
def test_a_rule_may_take_a_gradient_while_a_pass_is_running(name, twice):
    def backward(cotangent, out, a, b):
        return tc.vjp(lambda a: a * b, a)[1](cotangent)[0], cotangent * a

    def loss(x):
        return tc.sum(tc.custom_vjp(tc.mul, backward)(x, x) * 1.0 + x * 3.0)

    x = tc.asarray(X, name, requires_grad=True)
    (tc.sum(tc.square(tc.grad(loss)(x))) if twice else loss(x)).backward()
    close(x.grad, [92, 172] if twice else [23, 43])


def test_oneflow_refuses_a_rule_whose_gradient_would_touch_the_running_pass():
    w = tc.asarray([1.0, 2.0], "oneflow", requires_grad=True)
    scaled = tc.custom_vjp(tc.neg, lambda g, out, x: tc.vjp(lambda x: x * w, x)[1](g))
    with pytest.raises(tc.UnsupportedError, match="during a backward pass"):
        tc.grad(lambda x: tc.sum(scaled(x) * w))(tc.asarray(X, "oneflow"))


@eager
def test_a_region_that_takes_a_gradient(name):
    def gradient(region):
        w = tc.asarray([1.0, 2.0], name, requires_grad=True)
        slope = tc.grad(lambda x: tc.sum(tc.sin(x * w)))
        tc.sum(region(lambda x: tc.sin(slope(x)), tc.asarray(X, name)) * w).backward()
        return tc.to_numpy(w.grad)

    close(gradient(tc.recompute), gradient(lambda fn, x: fn(x)))


def test_a_tensor_that_an_inner_gradient_stored_still_serves_the_outer(array):
    def outer(x):
        stored = []
        tc.grad(lambda y: stored.append(tc.square(y)) or y)(x)
        return stored[0]

    gradient = tc.grad(outer)(array(3.0))
    close(gradient, 6)
    assert type(gradient) is type(array(3.0))


@pytest.fixture
def in_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        yield lambda work: list(pool.map(work, range(45)))
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", ["numpy", "torch", "oneflow"])
def test_threads_share_a_weight_and_a_pullback(name, in_threads):
    w = tc.asarray([1.0, 2.0], name, requires_grad=True)

    def cubed(x):
        return tc.flip(tc.flip(x * x, (0,)), (0,)) * x * w

    _, pullback = tc.vjp(lambda x: tc.recompute(cubed, x), tc.asarray(X, name))

    def work(n):
        x = tc.asarray([n, 1.0], name)
        region = tc.recompute if n % 2 else lambda fn, x: fn(x)
        close(tc.grad(lambda x: tc.sum(region(cubed, x)))(x), [3 * n * n, 6])
        close(pullback(x)[0], [300 * n, 2400])

    in_threads(work)


@pytest.mark.parametrize("name", ["numpy", "torch", "oneflow"])
def test_threads_that_draw_in_regions_get_their_own_masks_or_an_error(name, in_threads):
    def work(n):
        def dropped(x):
            return tc.dropout(tc.dropout(x, 0.5), 0.5)

        out, pullback = tc.vjp(lambda x: tc.recompute(dropped, x), tc.ones(9000, backend=name))
        try:
            (gradient,) = pullback(tc.ones_like(out))
        except tc.ArgumentError as error:
            assert name == "torch" and "another thread" in str(error)
        else:
            np.testing.assert_array_equal(*tc.to_numpy([gradient, out]))

    in_threads(work)
