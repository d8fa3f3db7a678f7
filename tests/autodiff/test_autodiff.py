import nnabla as nn
import nnabla.functions as F
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.extend import load_backend

X = np.float32([0.3, -1.2, 2.0])
NATIVE_SIN = {"torch": torch.sin, "oneflow": flow.sin, "nnabla": F.sin}
NATIVE_DROPOUT = {
    "torch": torch.nn.functional.dropout,
    "oneflow": flow.nn.functional.dropout,
    "nnabla": F.dropout,
}


def assert_close(found, expected):
    assert_allclose(tc.to_numpy(found), expected, rtol=1e-5, atol=1e-6)


def backward(loss, *leaves):
    return load_backend(tc.backend_of(loss)).autodiff.backward(loss, leaves)


def test_results_are_of_the_kind_that_came_in(array):
    x = array(X)
    out, pullback = tc.vjp(tc.sin, x)
    assert {type(out), type(pullback(x)[0]), type(tc.jvp(tc.sin, (x,), (x,))[1])} == {type(x)}


def test_unused_and_repeated_arguments(array):
    x = array(X)
    out, pullback = tc.vjp(lambda a, b, unused: (tc.mul(a, b), a), x, x, array([[1.0]]))
    for _ in range(2):
        gradients = pullback((array([1.0, 2, 3]), array([1.0, 1, 1])))
        assert_close(gradients[:2], [X * [1, 2, 3] + 1, X * [1, 2, 3]])
        assert_close(gradients[2], [[0]])
    assert_close(out[1], X)


def test_a_constant_function_has_zero_derivatives(array):
    constant = array(2.0)
    assert_close(tc.grad(lambda x: constant)(array(X)), [0, 0, 0])
    assert_close(tc.jvp(lambda x: constant, (array(X),), (array(X),))[1], 0)
    assert_close(tc.grad(tc.grad(lambda x: tc.mul(x, 2)))(array(1.0)), 0)


def test_trees_of_arguments_and_results(array):
    def fn(weights):
        return {"y": tc.mul(weights["a"], weights["b"][0]), "sign": tc.gt(weights["a"], 0)}

    weights = {"a": array(2.0), "b": [array(3.0)]}
    (gradient,) = tc.vjp(fn, weights)[1]({"sign": None, "y": array(1.0)})
    assert tc.to_numpy(gradient) == {"a": 3, "b": [2]}
    assert tc.to_numpy(tc.jvp(fn, (weights,), (weights,))[1]) == {"y": 12, "sign": None}


def test_grad_takes_several_argnums_and_passes_the_rest_through(array):
    def fn(a, count, b, *, scale):
        return tc.mul(tc.mul(a, b), count * scale)

    assert_close(tc.grad(fn, (2, 0))(array(2.0), 5, array(3.0), scale=2), [20, 30])


def test_third_derivatives(array):
    assert_close(tc.grad(tc.grad(tc.grad(tc.sin)))(array(0.5)), -np.cos(0.5))

    def first_output(t):
        pair = tc.mul(t, array([1.0, -1.0]))
        return tc.sum(tc.mul(tc.layer_norm(pair, (2,), eps=1.0), array([1.0, 0.0])))

    def derivative(fn):
        return lambda t: tc.jvp(fn, (t,), (array(1.0),))[1]

    # It is t / sqrt(t**2 + 1).
    assert_close(derivative(derivative(first_output))(array(1.0)), -3 / 2**2.5)
    assert_close(tc.grad(tc.grad(tc.grad(first_output)))(array(1.0)), 9 / 2**3.5)


def test_nested_gradients_keep_their_variables_apart(array):
    def outer(x):
        return tc.mul(x, tc.grad(lambda y: tc.add(x, y))(x))

    def through_closure(x):
        return tc.grad(lambda y: tc.mul(tc.mul(x, x), y))(array(1.0))

    assert_close(tc.grad(outer)(array(3.0)), 1)
    assert_close(tc.grad(through_closure)(array(3.0)), 6)


def test_stop_gradient_cuts_every_order(array):
    def fn(x):
        return tc.mul(tc.mul(x, x), tc.stop_gradient(x))

    assert_close(tc.grad(fn)(array(3.0)), 18)
    assert_close(tc.grad(tc.grad(fn))(array(3.0)), 6)


def test_stop_gradient_cuts_the_native_backward_pass(framework):
    x = tc.asarray(3.0, framework, requires_grad=True)
    assert_close(backward(tc.mul(x, tc.stop_gradient(x)), x), [3])


def test_a_long_chain(array):
    def chain(x):
        for _ in range(1500):
            x = tc.add(x, 1.0)
        return x

    assert_close(tc.grad(chain)(array(0.0)), 1)


def test_native_functions_mix_in(framework):
    def fn(x):
        return tc.mul(NATIVE_SIN[framework](x), x)

    x = tc.asarray(0.5, framework)
    assert_close(tc.grad(tc.grad(fn))(x), 2 * np.cos(0.5) - 0.5 * np.sin(0.5))


def test_a_gradient_penalty_reaches_a_weight_in_the_closure(framework):
    weight = tc.asarray(2.0, framework, requires_grad=True)
    slope = tc.grad(lambda x: tc.sin(tc.mul(weight, x)))(tc.asarray(0.5, framework))
    assert_close(backward(slope, weight), [np.cos(1) - np.sin(1)])


@pytest.mark.parametrize("name", ["torch", "oneflow"])
def test_plain_tensors_give_plain_results_and_leave_no_gradients_behind(name):
    x = tc.asarray(0.5, name)
    results = [tc.grad(tc.sin)(x), tc.vjp(tc.sin, x)[0], *tc.jvp(tc.sin, (x,), (x,))]
    assert not any(result.requires_grad for result in (x, *results))
    weight = tc.asarray(2.0, name, requires_grad=True)
    tc.grad(lambda x: tc.mul(x, weight))(x)
    assert weight.grad is None


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("torch", torch.no_grad),
        ("torch", torch.inference_mode),
        ("oneflow", flow.no_grad),
        ("nnabla", nn.no_grad),
    ],
)
def test_gradients_work_where_recording_is_off(name, switch):
    with switch():
        x = tc.asarray(0.5, name)
        assert_close(tc.grad(tc.grad(tc.sin))(x), -np.sin(0.5))
        assert_close(tc.jvp(tc.sin, (x,), (x,))[1], 0.5 * np.cos(0.5))


def test_numpy_functions_cannot_drop_a_gradient_silently():
    with pytest.raises(TypeError):
        tc.grad(np.sin)(np.array(1.0))
    with pytest.raises(tc.ArgumentError, match="lose the gradient"):
        tc.grad(np.asarray)(np.array(1.0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: tc.grad(tc.sin)(a(X)), r"^grad: .*one number; got shape \(3,\)"),
        (lambda a: tc.grad(tc.sin)(a(1)), "^grad: .*floating-point dtype; got int64"),
        (lambda a: tc.grad(tc.sin)(1.0), "^grad: .*must be a tensor; got float"),
        (lambda a: tc.grad(tc.sin, 1)(a(1.0)), "^grad: argnums must be from -1 to 0; got 1"),
        (lambda a: tc.grad(lambda x: 1.0)(a(1.0)), "^grad: fn must return a tensor"),
        (lambda a: tc.grad(lambda x: tc.unfold(x, 0, 9, 1))(a(X)), "^unfold: "),
        (lambda a: tc.vjp(None, a(X)), "^vjp: fn must be callable"),
        (lambda a: tc.vjp(tc.sin, a(X))[1](a([1.0])), r"^vjp: .*shape \(3,\); got \(1,\)"),
        (lambda a: tc.vjp(lambda x: (x, x), a(X))[1](a(X)), "^vjp: .*structure"),
        (lambda a: tc.jvp(tc.sin, a(X), a(X)), "^jvp: primals must be a tuple"),
        (lambda a: tc.jvp(tc.sin, (a(X),), (a([1.0]),)), r"^jvp: .*shape \(3,\)"),
        (lambda a: tc.recompute(3, a(X)), "^recompute: fn must be callable"),
    ],
)
def test_bad_calls(array, call, message):
    with pytest.raises(tc.ArgumentError, match=message):
        call(array)


class TestRecompute:
    @staticmethod
    def model(region, weight):
        def inner(x):
            return tc.div(tc.sin(tc.mul(x, weight)), tc.add(tc.mul(x, x), 1.0))

        def outer(x, label):
            hidden = region(inner, tc.cos(x))
            return {label: tc.sum(tc.mul(hidden, x)), "side": tc.stop_gradient(hidden)}

        return lambda x: region(outer, x, "loss")["loss"]

    def test_nested_regions_and_closures_to_second_order(self, array):
        def derivatives(region):
            def loss(x, weight):
                return self.model(region, weight)(x)

            def penalty(x, weight):
                return tc.sum(tc.sin(tc.grad(loss)(x, weight)))

            args = (array(X), array(X[::-1]))
            return tc.to_numpy([*tc.grad(loss, (0, 1))(*args), *tc.grad(penalty, (0, 1))(*args)])

        assert_close(derivatives(tc.recompute), derivatives(lambda fn, *args: fn(*args)))

    def test_the_native_backward_pass_is_bit_identical(self, framework):
        def gradients(region):
            x, weight = (tc.asarray(data, framework, requires_grad=True) for data in (X, X[::-1]))
            return tc.to_numpy(backward(self.model(region, weight)(x), x, weight))

        assert_array_equal(gradients(tc.recompute), gradients(lambda fn, *args: fn(*args)))

    def test_a_region_may_close_over_the_variable_of_an_inner_gradient(self, array):
        def slope(a):
            return tc.grad(lambda w: tc.recompute(lambda x: tc.mul(tc.sin(x), w), a))(array(2.0))

        assert_close(tc.grad(slope)(array(0.5)), np.cos(0.5))

    def test_native_random_draws_replay_and_do_not_repeat(self, framework):
        masks = []
        for _ in range(2):
            x = tc.asarray(np.ones(300, "float32"), framework, requires_grad=True)
            out = tc.recompute(lambda x: tc.mul(NATIVE_DROPOUT[framework](x, 0.5), x), x)
            if framework == "nnabla":
                out.forward(clear_no_need_grad=True)
                masks.append(out.d.copy())
                out.backward(clear_buffer=True)
            else:
                masks.append(tc.to_numpy(out))
                out.sum().backward()
            assert_array_equal(tc.to_numpy(x.grad), 2 * masks[-1])
        assert (masks[0] != masks[1]).any()

    @pytest.mark.parametrize("name", ["numpy", "torch", "oneflow"])
    def test_the_function_really_runs_again(self, name):
        calls = []

        def fn(x):
            calls.append(1)
            return tc.sin(tc.sin(x))

        tc.grad(lambda x: tc.recompute(fn, x))(tc.asarray(1.0, name))
        assert len(calls) == 2

    def test_nnabla_flags_the_inside_of_a_region_only(self):
        x = tc.asarray(X, "nnabla", requires_grad=True)
        out = tc.recompute(lambda x: tc.sin(tc.sin(x)), x)
        assert (x.recompute, out.parent.inputs[0].recompute, out.recompute) == (False, True, False)

    @pytest.mark.parametrize("seed", range(60))
    def test_nnabla_never_reads_a_value_that_it_has_cleared(self, seed):
        # Cleared memory often still holds the right numbers, so the flags are checked as well.
        steps = [F.tanh, F.exp, F.sin, F.relu, tc.tanh, tc.sigmoid, lambda x: tc.softmax(x, 0)]
        steps += [lambda x: x + 1, lambda x: x * 0.5, lambda x: tc.mul(x, x)]

        def gradient(region):
            rng = np.random.default_rng(seed)

            def chain(x):
                for choice in rng.integers(len(steps), size=rng.integers(1, 4)):
                    x = steps[choice](F.sin(x) if steps[choice] is F.exp else x)
                return x

            x = tc.asarray(X, "nnabla", requires_grad=True)
            before = chain(x)
            inside = region(lambda x: chain(chain(x) + before), chain(before))
            loss = tc.sum(chain(region(lambda x: chain(region(chain, x)), inside)))
            loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True, function_pre_hook=note_cleared_reads)
            return x.g.copy()

        def note_cleared_reads(function):
            for need in [at for at, x in enumerate(function.inputs) if x.need_grad]:
                for side in ("input", "output"):
                    reads = getattr(function, f"grad_depends_{side}_data")
                    for at, x in enumerate(getattr(function, f"{side}s")):
                        if reads(need, at) and x.data.clear_called:
                            cleared.append((function.name, side))

        cleared = []
        found = gradient(tc.recompute)
        assert not cleared
        assert_array_equal(found, gradient(lambda fn, *args: fn(*args)))

    def test_a_tensor_that_leaks_from_a_region_is_an_error_on_the_tape(self):
        def fn(x):
            leaked = []
            tc.recompute(lambda x: leaked.append(tc.sin(x)) or x, x)
            return leaked[0]

        with pytest.raises(tc.ArgumentError, match="return it from the region"):
            tc.grad(fn)(np.array(1.0))
