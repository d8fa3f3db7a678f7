"""The random ops, by their statistics. Each bound is about five standard deviations."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from support.written_models import host_of
from tensorcompat.extend import load_backend

N = 20_000
WEIGHTS = np.array([0.5, 0, 2, 1.5, 0, 1], "float32")
DRAWS = {
    "rand": lambda x: tc.rand(x.shape, like=x),
    "randn": lambda x: tc.randn(*x.shape, like=x),
    "rand_like": tc.rand_like,
    "randn_like": tc.randn_like,
    "randint": lambda x: tc.randint(1, 99, x.shape, like=x),
    "randperm": lambda x: tc.randperm(x.shape[0], like=x),
    "multinomial": lambda x: tc.multinomial(tc.exp(x), x.shape[0]),
    "with replacement": lambda x: tc.multinomial(tc.exp(x), x.shape[0], True),
}
ONES = np.ones(30, "float32")


@pytest.fixture(params=["native", "decomposed"])
def like(request, backend, monkeypatch):
    """Without native kernels it is like an outside backend. nnabla has no 63-bit integers."""
    dropped = ["rand", "randn", "randperm", "multinomial", *["randint"] * (backend != "nnabla")]
    for name in dropped if request.param == "decomposed" else ():
        monkeypatch.delitem(load_backend(backend).kernels, name, raising=False)
    return tc.zeros((), backend=backend)


def assert_frequencies(values, chances):
    counts, expected = np.bincount(values, minlength=len(chances)), len(values) * np.array(chances)
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all(), (counts, expected)


def assert_uniform_and_independent(first, second, count=4):
    """Two calls' integers below `count`: neighbours, and those at one place, are unrelated."""
    for one, other in ((first, second), (first[::2], first[1::2])):
        assert_frequencies(one * count + other, [count**-2] * count**2)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize(("op", "cdf"), [(tc.rand, np.asarray), (tc.randn, normal_cdf)])
def test_floats_have_their_distribution(like, op, cdf):
    for dtype in sorted({"float32", "float64"} & {*load_backend(tc.backend_of(like)).dtypes}):
        drawn = tc.to_numpy([op(N, like=like, dtype=dtype) for _ in range(2)])
        first, second = map(cdf, drawn)
        assert drawn[0].dtype == dtype and 0 <= first.min() < first.max() < 1
        assert abs(np.sort(first) - np.arange(N) / N).max() < 2.6 / math.sqrt(N)
        assert_uniform_and_independent(*((4 * x).astype(int) for x in (first, second)))
        assert (drawn[0] != drawn[0].astype("float32")).any() == (dtype == "float64")


def test_half_precision_stays_below_one(monkeypatch):
    monkeypatch.delitem(load_backend("torch").kernels, "rand")
    for dtype in ("float16", "bfloat16"):
        assert 0.99 < tc.rand(N, dtype=dtype, backend="torch").max() < 1


@pytest.mark.parametrize(("low", "span"), [(-2, 4), (5, 3 * 2**22), (0, 3 * 2**26), (-9, 2**62)])
def test_integers_are_uniform_in_their_first_and_last_digits(like, low, span):
    if span > 2**24 and tc.backend_of(like) == "nnabla":
        with pytest.raises(tc.UnsupportedError, match="2\\*\\*24"):
            tc.randint(low, low + span, (1,), like=like)
        return
    drawn = [tc.to_numpy(tc.randint(low, low + span, (N,), like=like)) - low for _ in range(2)]
    assert_uniform_and_independent(*(x // (span // 4) for x in drawn))
    assert_uniform_and_independent(*(x % 4 for x in drawn))
    if span % 3 == 0:
        assert_frequencies(drawn[0] % 3, [1 / 3] * 3)


def test_permutations_are_complete_and_unordered(like):
    first, second = tc.to_numpy([tc.randperm(N, like=like) for _ in range(2)])
    assert_array_equal(np.sort(first), np.arange(N))
    assert_uniform_and_independent(first * 4 // N, second * 4 // N)
    assert_uniform_and_independent(first * 4 // N, np.arange(N) * 4 // N)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e38])
def test_positions_are_drawn_by_weight(like, scale):
    weights, chances = tc.asarray(WEIGHTS * np.float32(scale), like=like), WEIGHTS / WEIGHTS.sum()
    rows = tc.broadcast_to(weights, (N // 4, 6))
    assert_frequencies(tc.to_numpy(tc.multinomial(rows, 1))[:, 0], chances)
    pairs = np.outer(chances, chances)
    unequal = pairs * (1 - np.eye(6)) / (1 - chances[:, None])
    for replacement, expected in ((True, pairs), (False, unequal)):
        drawn = tc.to_numpy(tc.multinomial(rows, 2, replacement))
        assert_frequencies(drawn @ [6, 1], expected.ravel())


def test_equal_weights_are_equally_likely_among_millions():
    # Of the 2**24 values of one float32 draw, every third position would get two, and the rest one.
    drawn = tc.multinomial(np.ones(3 * 2**22, "float32"), N, replacement=True)
    assert_allclose(np.bincount(drawn % 3) / N, 1 / 3, atol=0.017)


def test_long_rows_are_drawn_by_weight(backend):
    weights, places = np.zeros((2, 20_003), "float32"), np.array([0, 17, 18, 20_002])
    weights[:, places] = [[0.1, 0.2, 0.3, 0.4], [0.5, 0, 0.25, 0.25]]
    drawn = tc.to_numpy(tc.multinomial(tc.asarray(weights, backend), 2500, replacement=True))
    assert np.isin(drawn, places).all()
    assert_allclose((drawn[..., None] == places).mean(1), weights[:, places], atol=0.05)


def test_on_torch_they_draw_what_torch_does():
    weights = torch.tensor(WEIGHTS).double()
    for name, args in [
        *[("rand", (2, 3)), ("randn", (2, 3)), ("randint", (3, 9, (4,))), ("randperm", (9,))],
        *[("rand_like", (weights,)), ("randn_like", (weights,)), ("multinomial", (weights, 3))],
    ]:
        torch.manual_seed(1)
        expected = getattr(torch, name)(*args)
        torch.manual_seed(1)
        place = {} if torch.is_tensor(args[0]) else {"backend": "torch"}
        torch.testing.assert_close(getattr(tc, name)(*args, **place), expected, rtol=0, atol=0)


def noisy_square(x):
    """`c * x**2`, with a `c` from every kind of draw."""
    return tc.mul(tc.square(x), sum(tc.astype(draw(x), "float32") for draw in DRAWS.values()))


@pytest.mark.parametrize("seeding", [nullcontext, lambda: tc.seeded(3)], ids=["free", "seeded"])
def test_draws_replay_under_recompute(array, seeding):
    with seeding():
        out, pullback = tc.vjp(lambda x: tc.recompute(noisy_square, x), array(ONES))
    with tc.seeded(4):
        first = pullback(array(ONES))
    out, (first,), (again,) = tc.to_numpy((out, first, pullback(array(ONES))))
    assert_allclose(first, 2 * out, rtol=1e-6)
    assert_array_equal(first, again)

    if autodiff := load_backend(array.backend).autodiff:
        x = array(ONES, requires_grad=True)
        with seeding():
            out = tc.recompute(noisy_square, x)
        loss = tc.sum(tc.sub(out, tc.mul(tc.mul(tc.stop_gradient(out), 2), x)))
        assert_allclose(tc.to_numpy(autodiff.backward(loss, [x])), 0, atol=1e-3)


@pytest.mark.parametrize("name", DRAWS)
def test_a_static_graph_draws_anew_in_each_pass_but_not_in_a_read(name):
    def passes(seeding):
        with seeding:
            out = DRAWS[name](tc.asarray(ONES, "nnabla"))
        for _ in range(3):
            out.forward(clear_no_need_grad=True)
            drawn = out.d.tolist()
            assert tc.to_numpy(out).tolist() == drawn
            yield tuple(drawn)

    assert len({*passes(nullcontext()), *passes(tc.seeded(0))}) == 6
    assert [*passes(tc.seeded(0))] == [*passes(tc.seeded(0))]


def test_a_static_graph_draws_by_the_weights_that_it_is_fed():
    weights = tc.asarray([1.0, 0.0], "nnabla")
    drawn = tc.multinomial(weights, 3, True)
    weights.d = [0, 1]
    assert tc.to_numpy(drawn).tolist() == [1, 1, 1]
    weights.d = [0, 0]
    with pytest.raises(tc.ArgumentError, match="positive weight"):
        tc.to_numpy(drawn)


def test_a_model_that_draws_is_ported_with_its_draws():
    model = tc.capture(host_of(lambda self, x: noisy_square(x)), (ONES[:5],))
    for backend in ("torch", "oneflow", "nnabla"):
        assert (report := model.verify(backend)).ok, report
    net = model.build("torch")
    assert not torch.equal(net(torch.ones(9)), net(torch.ones(9)))
