"""Inside `tc.vjp`, a native nnabla function has the gradient that `backward()` gives it."""

import nnabla as nn
import nnabla.functions as F
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.nnabla_cases import CASES, Draw
from tensorcompat.extend import trees

# They draw, or make parameters of their own.
OTHERS = {"Dropout", "RNN", "GRU", "LSTM", "ImageAugmentation"}
OTHERS |= {name for name in CASES if name.startswith("Random")}
# Its own backward pass can end the process, so it has a test of its own.
OTHERS.add("DeformableConvolution")


class Given(Draw):
    """Takes its trained Variables from `xs`, if there are any."""

    def __init__(self, seed, xs=()):
        super().__init__(seed)
        self.xs, self.trained = xs, []

    def given(self, values, trained=True):
        x = tc.asarray(np.asarray(values, "float32"), "nnabla", requires_grad=trained)
        if trained:
            self.trained.append(x := self.xs[len(self.trained)] if self.xs else x)
        return x

    def index(self, shape, high, low=0):
        return self.given(self.rng.integers(low, high, shape), trained=False)


def by_backward(make, seed):
    """None where nnabla has no backward pass."""
    out = trees.leaves(make(draw := Given(seed)))[0]
    cotangent = np.random.default_rng(1).standard_normal(out.shape, "float32")
    try:
        out.forward()
        out.backward(nn.NdArray.from_numpy_array(cotangent))
    except RuntimeError:
        return None
    return cotangent, [x.g.copy() for x in draw.trained]


@pytest.mark.parametrize("eager", [False, True])
def test_it_agrees_with_backward(eager):
    compared = set()
    for name in sorted(CASES.keys() - OTHERS):
        for seed in ([number, *name.encode()] for number in range(4)):
            if (native := by_backward(CASES[name], seed)) is None or not native[1]:
                continue
            CASES[name](draw := Given(seed))

            def function(*xs, name=name, seed=seed):
                return trees.leaves(CASES[name](Given(seed, xs)))[0]

            try:
                with nn.auto_forward(eager):
                    _, pullback = tc.vjp(function, *draw.trained)
                    found = tc.to_numpy(pullback(tc.asarray(native[0], "nnabla")))
            except tc.UnsupportedError:
                continue
            compared.add(name)
            for one, right in zip(found, native[1], strict=True):
                scale = max(np.abs(right[np.isfinite(right)]).max(initial=0), 1)
                assert_allclose(one, right, rtol=0, atol=1e-4 * scale, err_msg=name)
    assert {"Tile", "Pow2", "Max", "Mish", "SoftmaxCrossEntropy", "Sort"} <= compared
    assert len(compared) > 140


def test_a_deformable_convolution_may_have_a_frozen_weight():
    draw = Given(0)
    x, weight, offset = draw.x((2, 4, 5, 6)), draw.x((2, 4, 3, 3)), draw.x((2, 18, 5, 6))

    def loss(x, weight=weight):
        return F.sum(F.deformable_convolution(x, weight, offset, pad=(1, 1)))

    (out := loss(x)).forward()
    x.grad.zero()
    out.backward()
    frozen = tc.asarray(weight, "nnabla")
    assert_allclose(tc.to_numpy(tc.grad(lambda x: loss(x, frozen))(x)), x.g, atol=1e-5)


@pytest.mark.parametrize("eager", [False, True])
def test_higher_derivatives_follow_a_rule_that_is_right(eager):
    with nn.auto_forward(eager):
        x = tc.asarray([-1.0, 2.0], "nnabla", requires_grad=True)
        slope = tc.grad(lambda x: tc.sum(F.elu(x)))
        bend = tc.grad(lambda x: tc.sum(slope(x)))
        assert_allclose(tc.to_numpy(bend(x)), [np.exp(-1), 0], atol=1e-6)
        third = tc.grad(lambda x: tc.sum(bend(x)))(x)
        assert_allclose(tc.to_numpy(third), [np.exp(-1), 0], atol=1e-6)
        assert_allclose(tc.to_numpy(tc.jvp(F.elu, (x,), (x,))[1]), [-np.exp(-1), 2], atol=1e-6)
        penalty = tc.sum(slope(x))
        tc.to_numpy(penalty)
        penalty.backward()
    assert_allclose(x.g, [np.exp(-1), 0], atol=1e-6)


def test_higher_derivatives_raise_where_the_rule_is_wrong():
    x = tc.asarray([1.0, 3.0, 2.0], "nnabla")
    _, tangent = tc.jvp(F.max, (x,), (tc.asarray([10.0, 20.0, 30.0], "nnabla"),))
    assert tc.to_numpy(tangent) == 20
    x.d = [3, 3, 2]
    with pytest.raises(tc.Error, match="higher derivatives of Max"):
        tc.to_numpy(tangent)


def test_a_gradient_moves_statistics_once():
    mean, variance = (tc.asarray([[value]], "nnabla") for value in (0.0, 1.0))

    def normalized(x):
        return tc.sum(F.batch_normalization(x, None, None, mean, variance, decay_rate=0.5))

    out, pullback = tc.vjp(normalized, tc.asarray([[1.0], [3.0]], "nnabla"))
    tc.to_numpy((out, pullback(tc.ones_like(out))))
    assert mean.d == 1
