import importlib
import multiprocessing
import subprocess
import sys

import nnabla as nn
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.extend import load_backend

BATCH = np.float32([[0.5, -1.0, 0.25], [1.0, 0.5, -0.5]])
PARAMS = np.float32([[1.0, 0.5], [0.5, -1.0]])
COTANGENT = np.float32([[1.0, -0.5, 2.0], [0.5, 1.0, -1.0]])

# In a module of their own, so that workers need not import the frameworks.
EFFECTS = """
import os
import numpy as np

def echo(row, params):
    return np.tanh(params[0] * row) + params[1] * np.roll(row, 1)

class Unloadable(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")

def moody(row, params):
    if params[0] == 1:
        os._exit(3)
    if params[0] == 2:
        raise KeyError("from the user")
    if params[0] == 3:
        raise Unloadable(1, 2)
    return row
"""


@pytest.fixture(scope="module")
def effects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spsa")
    (folder / "spsa_effects.py").write_text(EFFECTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("spsa_effects")


def gradients(f, array=np.array):
    return tc.to_numpy(tc.vjp(f, array(BATCH), array(PARAMS))[1](array(COTANGENT)))


def assert_same(found, expected, **tolerance):
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, **{"rtol": 0, **tolerance})


def test_it_converges_on_the_analytic_gradient(effects):
    def echo(x, p):
        return tc.add(tc.tanh(tc.mul(p[:, :1], x)), tc.mul(p[:, 1:], tc.roll(x, 1, 1)))

    def error(samples):
        found = gradients(tc.spsa(effects.echo, samples=samples, seed=0))
        return max(np.abs(a - b).max() for a, b in zip(found, gradients(echo), strict=True))

    assert error(1000) < 0.2 < error(3)


@pytest.mark.parametrize("wrap", [lambda f, *xs: f(*xs), tc.recompute])
def test_every_backend_and_route_gives_the_same_for_a_seed(array, effects, wrap):
    def fresh():
        f = tc.spsa(effects.echo, samples=2, seed=7)
        return lambda *xs: wrap(f, *xs)

    expected = gradients(tc.spsa(effects.echo, samples=2, seed=7))
    assert_same(gradients(fresh(), array), expected)
    if autodiff := load_backend(array.backend).autodiff:
        leaves = [array(x, requires_grad=True) for x in (BATCH, PARAMS)]
        loss = tc.sum(tc.mul(fresh()(*leaves), array(COTANGENT)))
        assert_same(tc.to_numpy(autodiff.backward(loss, leaves)), expected)


@pytest.mark.parametrize("native", [False, True])
def test_only_inputs_that_need_a_gradient_are_perturbed(array, native):
    rows = []
    f = tc.spsa(lambda row, params: rows.append(row) or row * params[0], samples=3)
    if native and (autodiff := load_backend(array.backend).autodiff):
        params = array(PARAMS, requires_grad=True)
        autodiff.backward(tc.sum(f(array(BATCH), params)), [params])
    else:
        tc.to_numpy(tc.grad(lambda params: tc.sum(f(array(BATCH), params)))(array(PARAMS)))
    assert {tuple(row) for row in rows} == set(map(tuple, BATCH))
    # A static graph may run the rows once more, to learn the shape of the result.
    assert len(rows) in (2 * (1 + 6), 2 * (2 + 6))


def test_directions_are_new_in_each_pass_and_follow_manual_seed(effects):
    runs = []
    for _ in range(2):
        tc.manual_seed(3)
        f = tc.spsa(effects.echo, samples=4)
        runs.append([gradients(f)[0], gradients(f)[0]])
    assert_array_equal(*runs)
    assert not np.allclose(*runs[0])


def test_a_static_graph_trains_the_parameters(effects):
    batch, target = nn.Variable((2, 3)), nn.Variable((2, 3))
    params = tc.asarray(np.zeros((2, 2), np.float32), "nnabla", requires_grad=True)
    loss = tc.sum(tc.square(tc.sub(tc.spsa(effects.echo, seed=0)(batch, params), target)))
    rng = np.random.default_rng(0)
    for _ in range(200):
        batch.d = rng.uniform(-1, 1, (2, 3))
        target.d = [effects.echo(*pair) for pair in zip(batch.d, PARAMS, strict=True)]
        params.grad.zero()
        loss.forward(clear_no_need_grad=True)
        loss.backward(clear_buffer=True)
        params.d -= 0.15 * params.g
    assert_allclose(params.d, PARAMS, atol=0.02)


def test_a_large_parameter_is_divided_by_its_rounded_step():
    f = tc.spsa(lambda row, params: params)
    assert tc.grad(lambda p: tc.sum(f(BATCH[:1], p)))(np.float32([[20000]])) == 1
    with pytest.raises(tc.ArgumentError, match=r"^spsa: epsilon must be large enough"):
        tc.grad(lambda p: tc.sum(f(BATCH[:1], p)))(np.float32([[1e6]]))


def test_workers_give_the_same_and_end_with_the_function(effects):
    before = set(multiprocessing.active_children())
    alone, shared = (tc.spsa(effects.echo, samples=2, seed=1, workers=n) for n in (0, 2))
    for _ in range(2):
        assert_same(gradients(shared), gradients(alone))
    assert len(set(multiprocessing.active_children()) - before) == 2
    del shared
    assert set(multiprocessing.active_children()) <= before


def test_a_failure_in_a_worker_is_an_error_and_the_next_call_works(effects):
    f = tc.spsa(effects.moody, workers=1)
    for mood, error, message in (
        (1, tc.Error, r"^spsa: a worker process died \(exit status 3\)"),
        (2, KeyError, "from the user"),
        (3, tc.Error, "Unloadable: 1 and 2"),
    ):
        with pytest.raises(error, match=message):
            f(BATCH, np.float32([[0], [mood]]))
    assert_array_equal(f(BATCH, 0 * PARAMS), BATCH)


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import tensorcompat as tc\ntc.spsa(max, workers=1)(tc.ones(1, 2**20), tc.ones(1, 1))"
    )
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert "a worker process died (exit status 1); a script" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: tc.spsa(None),
        lambda: tc.spsa(max, epsilon=0),
        lambda: tc.spsa(max, epsilon=np.nan),
        lambda: tc.spsa(max, samples=0),
        lambda: tc.spsa(max, workers=-1),
        lambda: tc.spsa(max, seed=-1),
        lambda: tc.spsa(lambda row, params: row, workers=1),
        lambda: tc.spsa(max)(BATCH, PARAMS[:1]),
        lambda: tc.spsa(max)(BATCH[:0], PARAMS[:0]),
        lambda: tc.spsa(max)(BATCH, PARAMS.astype(int)),
        lambda: tc.spsa(lambda row, params: None)(BATCH, PARAMS),
        lambda: tc.spsa(lambda row, params: row[row > 0.6])(BATCH, PARAMS),
    ],
)
def test_bad_calls_are_refused(call):
    with pytest.raises(tc.ArgumentError, match=r"^spsa: "):
        call()
