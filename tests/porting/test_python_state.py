"""Python's draws and counters, which no graph repeats, in every kind of source."""

import itertools
import random
import types
import warnings
from collections import OrderedDict
from random import random as imported_draw

import nnabla as nn
import nnabla.functions as F
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.written_models import host_of, noise

X = noise(3, 4)
RARE = 1e-9
SHARED = random.Random(0)
calls = 0


def held():
    return {
        "python": random.Random(0),
        "numpy": np.random.default_rng(0),
        "legacy": (np.random.RandomState(0),),
        "steps": 0,
        "level": 0.0,
        "flag": False,
        "log": [],
        "array": np.zeros(1),
        "inner": types.SimpleNamespace(counts={"steps": 0}),
        "numbers": itertools.count(),
    }


def source_of(kind, forward, training=False):
    if kind == "tc.nn":
        return host_of(forward, **held()).train(training), X
    base = {"torch": torch.nn.Module, "oneflow": flow.nn.Module, "nnabla": object}[kind]
    source = type("Net", (base,), {"__call__" if kind == "nnabla" else "forward": forward})()
    vars(source).update(held(), training=training)
    return source, tc.asarray(X, kind)


def branching(condition):
    return lambda m, x: x * 3.0 if condition(m) else x * 2.0


def counted(m, name, step=1):
    setattr(m, name, getattr(m, name) + step)
    return getattr(m, name)


def counted_globally(_):
    global calls
    calls += 1
    return calls > 10**6


def counted_within(m):
    m.inner.counts["steps"] += 1
    return m.inner.counts["steps"] > 10**6


def toggled(m):
    m.flag = not m.flag
    return m.flag and False


def counted_in_place(m):
    m.array += 1
    return m.array[0] > 10**6


DRAWS = {
    "random": lambda m: random.random() < RARE,
    "uniform": lambda m: np.random.uniform(0, 1) > 1 - RARE,
    "integer": lambda m: random.randrange(10**9) == 0,
    "array": lambda m: (np.random.rand(3) < RARE).any(),
    "imported": lambda m: imported_draw() < RARE,
    "global": lambda m: SHARED.random() < RARE,
    "held": lambda m: m.python.random() < RARE,
    "held by NumPy": lambda m: m.numpy.random() < RARE,
    "held in a tuple": lambda m: m.legacy[0].rand() < RARE,
    "unseeded": lambda m: np.random.default_rng().random() < RARE,
    "unseeded legacy": lambda m: np.random.RandomState().rand() < RARE,
    "unseeded by Python": lambda m: random.Random().random() < RARE,
}
COUNTERS = {
    "steps": lambda m: counted(m, "steps") > 10**6,
    "level": lambda m: counted(m, "level", 1e-9) > 1,
    "calls": counted_globally,
    "inner.counts": counted_within,
    "flag": toggled,
    "log": lambda m: m.log.append(1) or len(m.log) > 10**6,
    "array": counted_in_place,
    "numbers": lambda m: next(m.numbers) > 10**6,
}


@pytest.fixture(params=["torch", "oneflow", "nnabla", "tc.nn"])
def kind(request):
    return request.param


@pytest.mark.parametrize("name", DRAWS)
def test_a_rare_draw_is_refused(kind, name):
    source, x = source_of(kind, branching(DRAWS[name]))
    before = random.getstate(), np.random.get_state()[2], SHARED.getstate()
    with pytest.raises(tc.PortError, match="NumPy's or Python's generator"):
        tc.capture(source, (x,))
    assert (random.getstate(), np.random.get_state()[2], SHARED.getstate()) == before


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_is_refused(kind, name):
    source, x = source_of(kind, branching(COUNTERS[name]))
    with pytest.raises(tc.PortError, match=f"earlier calls, through {name}"):
        tc.capture(source, (x,))
    assert calls == 0 and getattr(source, "steps", 0) == 0


def test_draws_and_counts_that_cannot_matter_are_ported(kind):
    def forward(m, x):
        m.steps, m.width = m.steps + 1, x.shape[1]
        m.log.append(random.gauss(0, 1))
        skips = np.random.uniform(0, 1) < 0.0 or not m.numpy.random() > 0 or imported_draw() >= 1
        seeded = random.Random(0).random() + np.random.RandomState(0).rand()
        return x if skips or seeded < 1 else x * 2.0

    source, x = source_of(kind, forward)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert_allclose(tc.port(source, (x,), to="numpy")(X), X * 2)


@pytest.mark.parametrize("kind", ["torch", "oneflow", "tc.nn"])
def test_layer_drop_costs_only_the_mode_that_drops(kind):
    def forward(m, x):
        draw = random.uniform(0, 1)
        return x if m.training and draw < RARE else x * 2.0

    source, x = source_of(kind, forward)
    with pytest.warns(UserWarning, match=r"no train mode.*uniform at .*test_python_state.py:\d+"):
        net = tc.port(source, (x,), to="numpy")
    assert_allclose(net(X), X * 2)
    with pytest.raises(tc.UnsupportedError, match="no train mode"):
        net.train()(X)


@pytest.mark.parametrize("kind", ["torch", "oneflow", "tc.nn"])
@pytest.mark.parametrize("training", [False, True])
def test_one_mode_may_not_read_what_the_other_counts(kind, training):
    def forward(m, x):
        if m.training:
            m.steps += 1
            return x * 2.0
        return x * min(1.0, 0.5 + m.steps / 1000)

    source, x = source_of(kind, forward, training)
    with pytest.warns(UserWarning, match=f"no {'eval' if training else 'train'} mode.*steps"):
        tc.capture(source, (x,))


def test_an_initial_weight_may_come_from_linear_algebra_on_a_draw():
    def rotation():
        return np.linalg.qr(np.random.randn(4, 4))[0][None]

    def initialised(x):
        return F.affine(x, nn.parameter.get_parameter_or_create("W", (4, 4), rotation()[0]))

    x = nn.Variable.from_numpy_array(X)
    with nn.parameter_scope("", OrderedDict()):
        assert_allclose(tc.port(initialised, (x,), "numpy")(X), tc.to_numpy(initialised(x)), 1e-5)
    with pytest.raises(tc.PortError, match="draw"):
        tc.capture(lambda x: x * float(rotation()[0, 0, 0] > 2), (x,))
