import gc
import sys
import weakref

import nnabla as nn
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.extend import load_backend

X = np.float32([0.3, -1.2, 2.0])
Y = np.float32([1.5, 0.5, -1.0])


def assert_close(found, expected):
    assert_allclose(tc.to_numpy(found), expected, rtol=1e-5, atol=1e-6)


def by_backward(array, f, *data):
    """The gradients of `sum(f(*data))` from the framework's own backward(). NumPy has none."""
    autodiff = load_backend(array.backend).autodiff
    if autodiff is None:
        return by_vjp(array, f, *data)
    leaves = [array(x, requires_grad=True) for x in data]
    found = autodiff.backward(tc.sum(f(*leaves)), leaves)
    return [
        np.zeros_like(x) if g is None else tc.to_numpy(g) for x, g in zip(data, found, strict=True)
    ]


def by_vjp(array, f, *data):
    return tc.to_numpy(tc.grad(lambda *xs: tc.sum(f(*xs)), range(len(data)))(*map(array, data)))


def recomputed(route):
    return lambda array, f, *data: route(array, lambda *xs: tc.recompute(f, *xs), *data)


ROUTES = {
    "vjp": by_vjp,
    "backward": by_backward,
    "vjp of recompute": recomputed(by_vjp),
    "backward of recompute": recomputed(by_backward),
}


@pytest.fixture(params=ROUTES)
def gradients(request, array):
    return lambda f, *data: ROUTES[request.param](array, f, *data)


@pytest.fixture(params=[tc.custom_vjp, tc.numpy_function])
def declare(request):
    """tc ops take NumPy arrays too, so the same two functions serve both."""
    return request.param


def slope(f):
    return tc.grad(lambda *xs: tc.sum(f(*xs)))


def test_the_rule_replaces_the_true_gradient(gradients, declare):
    f = declare(
        lambda x, y, power: tc.mul(tc.sin(x), y),
        lambda g, out, x, y, power: (tc.mul(g, tc.pow(out, power)), None, None),
    )
    found = gradients(lambda x, y: tc.mul(tc.add(f(tc.mul(x, 2), y, 2), y), x), X, Y)
    out = np.sin(2 * X) * Y
    assert_close(found, [2 * X * out**2 + out + Y, X])


def test_one_tensor_as_two_arguments_and_as_the_result(gradients, declare):
    f = declare(lambda a, b: a, lambda g, out, a, b: (g, tc.mul(g, b)))
    assert_close(gradients(lambda x: tc.add(f(x, x), x), X), [2 + X])


def test_nested_unused_and_integer_results(gradients, declare):
    def forward(pair, shift):
        return {"y": tc.mul(*pair), "unused": tc.sin(pair[0]), "above": tc.gt(pair[0], shift)}

    def backward(g, out, pair, shift):
        assert g["above"] is None
        assert (tc.dtype_of(out["above"]), tc.dtype_of(shift)) == ("bool", "int64")
        return [tc.add(g["unused"], tc.where(out["above"], g["y"], 0.0)), out["y"]], None

    f = declare(forward, backward)
    found = gradients(lambda x, y: f([x, y], tc.ones((), dtype="int64", like=x))["y"], X, Y)
    assert_close(found, [X > 1, X * Y])


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_tensors_without_axes_or_elements(gradients, declare, shape):
    f = declare(tc.sin, lambda g, out, x: (tc.mul(g, 3),))
    (found,) = gradients(lambda x: f(tc.grad_hook(x, tc.neg)[0]), np.ones(shape, np.float32))
    assert_array_equal(found, np.full(shape, -3, np.float32), strict=True)


def test_results_are_of_the_kind_and_dtype_that_came_in(array):
    x = array(X)
    for f in (
        tc.custom_vjp(tc.sin, print),
        tc.numpy_function(lambda x: np.sin(x.astype(float)), print),
        lambda x: tc.grad_hook(tc.sin(x), print)[0],
    ):
        assert (type(f(x)), tc.dtype_of(f(x))) == (type(x), "float32")
        assert_close(f(x), np.sin(X))


def test_custom_vjp_is_right_to_second_order(gradients):
    # The rule's own terms reach x through the cotangent, through `out` and directly.
    f = tc.custom_vjp(tc.exp, lambda g, out, x: (tc.mul(tc.mul(g, out), x),))
    found = gradients(slope(lambda x: tc.square(f(x))), X)
    assert_close(found, [np.exp(2 * X) * (2 + 4 * X**2)])


def test_custom_vjp_has_a_jvp(array):
    f = tc.custom_vjp(tc.exp, lambda g, out, x: (tc.mul(g, x),))
    assert_close(tc.jvp(f, (array(X),), (array(Y),)), [np.exp(X), X * Y])


def test_custom_vjp_may_take_gradients_itself(gradients):
    f = tc.custom_vjp(slope(tc.sin), lambda g, out, x: tc.vjp(tc.exp, x)[1](g))
    assert_close(gradients(f, X), [np.exp(X)])


def test_custom_vjp_refuses_to_lose_the_gradient_of_a_closure(gradients):
    def f(x, y):
        return tc.custom_vjp(lambda x: tc.mul(x, y), lambda g, out, x: (g,))(x)

    with pytest.raises(tc.ArgumentError, match=r"^custom_vjp: .*pass it as an argument"):
        gradients(f, X, Y)


def test_numpy_code_has_no_second_derivative(array, gradients):
    sine = tc.numpy_function(np.sin, lambda g, out, x: (g * np.cos(x),))
    box = tc.spsa(np.multiply)
    for name, f in (("numpy_function", sine), ("spsa", lambda x: box(x, x))):
        with pytest.raises(tc.UnsupportedError, match=f"^{name}: .*second derivative"):
            gradients(slope(lambda x, f=f: tc.add(f(x), tc.sin(x))), X)
        with pytest.raises(tc.UnsupportedError, match=f"^{name}: .*jvp"):
            tc.jvp(f, (array(X),), (array(X),))


def test_numpy_code_may_write_to_its_arguments_and_reuse_its_buffer(array):
    buffer = np.zeros(3, np.float32)

    def forward(x):
        x *= 2
        buffer[:] = x
        return buffer

    f, x = tc.numpy_function(forward, print), array(X)
    assert_close([f(x), f(array(Y)), x], [2 * X, 2 * Y, X])


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda g: g, "backward must return a tuple of 1"),
        (lambda g: (g, g), "backward must return a tuple of 1"),
        (lambda g: (tc.sum(g),), r"the gradient of tensor 0 must have shape \(3,\); got \(\)"),
        (lambda g: ("g",), "the gradient of tensor 0 must be a"),
    ],
)
@pytest.mark.parametrize("route", [by_vjp, by_backward])
def test_a_bad_gradient_is_refused(array, route, declare, returned, message):
    # In a static graph, NumPy code runs only when its result is read.
    with pytest.raises(tc.ArgumentError, match=f"^({declare.__name__}|to_numpy): {message}"):
        route(array, declare(tc.sin, lambda g, out, x: returned(g)), X)


def test_bad_calls_are_refused(declare):
    for call in (
        lambda: declare(None, print),
        lambda: declare(print, None),
        lambda: declare(tc.sin, print)(1.0),
        lambda: declare(tc.add, print)(X, torch.ones(3)),
        lambda: declare(lambda x: None, print)(X),
        lambda: declare(lambda x: (), print)(X),
        lambda: declare(lambda x: x * 1j, print)(X),
    ):
        with pytest.raises(tc.ArgumentError, match=f"^{declare.__name__}: "):
            call()


class UserError(Exception):
    pass


def fail(*_):
    raise UserError("from the user")


def test_an_exception_comes_back_as_itself(array, gradients, declare):
    tracer = sys.gettrace()
    broken = declare(tc.sin, fail)
    for f in (
        declare(fail, fail),
        lambda x: tc.add(broken(x), broken(tc.cos(x))),
        lambda x: tc.grad_hook(x, fail)[0],
    ):
        with pytest.raises(UserError, match="from the user"):
            gradients(f, X)
    assert sys.gettrace() is tracer
    assert_close(gradients(tc.sin, X), [np.cos(X)])


def test_a_hook_sees_the_total_gradient_once_and_may_replace_it(gradients):
    seen = []

    def f(x):
        y, _ = tc.grad_hook(x, lambda g: tc.mul(g, 10))
        y, _ = tc.grad_hook(y, seen.append)
        return tc.add(tc.mul(y, y), x)

    assert_close(gradients(f, X), [20 * X + 1])
    assert_close(seen, [2 * X])


def test_a_removed_hook_does_nothing(array):
    handles = []

    def region(x):
        y, handle = tc.grad_hook(x, tc.neg)
        handles.append(handle)
        return tc.sin(y)

    _, pullback = tc.vjp(lambda x: tc.recompute(tc.recompute, region, x), array(X))
    assert_close(pullback(array(Y)), [-Y * np.cos(X)])
    handles[0].remove()
    handles[0].remove()
    assert_close(pullback(array(Y)), [Y * np.cos(X)])


def test_bad_hooks_are_refused(array):
    for call in (
        lambda: tc.grad_hook(array([1]), print),
        lambda: tc.grad_hook(array(X), None),
        lambda: by_backward(array, lambda x: tc.grad_hook(x, tc.sum)[0], X),
    ):
        with pytest.raises(tc.ArgumentError, match=r"^grad_hook: "):
            call()


def test_a_graph_is_freed_with_its_result(array, declare):
    class Backward:
        def __call__(self, g, out, x):
            return (g,)

    rule = Backward()
    alive = weakref.ref(rule)
    by_backward(array, declare(tc.sin, rule), X)
    del rule
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("wrap", [lambda f, x: f(x), tc.recompute])
def test_a_static_graph_runs_again_on_new_data(declare, wrap):
    f = declare(tc.exp, lambda g, out, x: (tc.mul(tc.mul(g, out), x),))

    def loss_of(x):
        return tc.sum(wrap(lambda x: tc.square(f(tc.grad_hook(tc.neg(x), tc.neg)[0])), x))

    x = nn.Variable((3,), need_grad=True)
    loss, gradient = loss_of(x), tc.grad(loss_of)(x)
    for data in (X, Y):
        x.d = data
        x.grad.zero()
        loss.forward(clear_no_need_grad=True)
        assert_close(loss.d, np.exp(-2 * data).sum())
        loss.backward(clear_buffer=True)
        assert_close([x.g, gradient], [-2 * data * np.exp(-2 * data)] * 2)


def test_a_static_graph_survives_a_failure_in_its_own_forward():
    def forward(x):
        if x.max() > 5:
            raise UserError
        return x[x > 0]

    x = tc.asarray([1.0, 2.0], "nnabla")
    y = tc.sin(tc.numpy_function(forward, print)(x))
    for data, error in (([1, 9], UserError), ([1, -1], tc.ArgumentError)):
        x.d = data
        with pytest.raises(error):
            y.forward()
    x.d = [3, 4]
    assert_close(y, np.sin([3, 4]))


def test_a_static_graph_is_evaluated_if_numpy_code_refuses_stand_ins():
    def forward(x):
        assert (x == 4).all()
        return x

    assert_close(tc.numpy_function(forward, print)(tc.mul(tc.asarray([2.0], "nnabla"), 2)), [4])


def test_torch_compiles_around_custom_gradients(declare):
    f = declare(tc.sin, lambda g, out, x: (tc.mul(g, x),))
    x = torch.tensor(X, requires_grad=True)
    torch.compiler.reset()
    torch.compile(lambda x: f(tc.grad_hook(x, tc.neg)[0]).sum(), backend="eager")(x).backward()
    assert_close(x.grad, -X)


def test_torch_export_does_not_drop_a_custom_gradient_silently():
    class Model(torch.nn.Linear):
        def forward(self, x):
            return self.last(super().forward(x))

    model, x = Model(3, 3), torch.tensor(X)
    model.last = tc.custom_vjp(tc.sin, print)
    with pytest.raises(tc.UnsupportedError, match="would drop a custom gradient"):
        torch.export.export(model, (x,))
    with torch.no_grad():
        assert torch.equal(torch.export.export(model, (x,)).module()(x), model(x))
    model.last = tc.numpy_function(np.sin, print)
    with pytest.raises(tc.UnsupportedError, match="cannot record NumPy code"):
        torch.export.export(model, (x,))
