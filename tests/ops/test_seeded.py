import threading
from concurrent.futures import ThreadPoolExecutor

import nnabla as nn
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from support.written_models import host_of
from tensorcompat.extend import load_backend

ONES = np.ones((4, 2, 8), "float32")


def draws(x):
    """One result of each op that draws."""
    weights = [tc.full((24, 8), 0.1, like=x)] * 4
    results = [
        *(tc.rand_like(x), tc.randn_like(x), tc.dropout(x), tc.dropout(x, np.float64(0.5))),
        *(tc.randint(99, (30,), like=x), tc.randperm(30, like=x)),
        tc.multinomial(tc.flatten(x), 30),
        tc.scaled_dot_product_attention(*[tc.transpose(x, 1, 2)] * 3, dropout_p=0.5),
        tc.gru(x, None, weights, num_layers=2, dropout=0.5, training=True)[0],
    ]
    return [result.tobytes() for result in tc.to_numpy(results)]


def seeded_draws(x, seed):
    with tc.seeded(seed):
        return draws(x) + draws(x)


def test_draws_follow_the_seed_and_do_not_repeat(array):
    first, other = seeded_draws(array(ONES), 1), seeded_draws(array(ONES), 2)
    tc.manual_seed(5)
    assert seeded_draws(array(ONES), 1) == first
    assert len({*first, *other}) == 2 * len(first)


def test_every_bit_of_a_seed_counts(backend):
    found = set()
    for seed in (1, 2**31 + 1, 2**32 + 1, 2**62 + 1):
        with tc.seeded(seed):
            found.add(tc.to_numpy(tc.rand(4, backend=backend)).tobytes())
    assert len(found) == 4


def test_the_draws_of_a_block_are_unrelated(backend):
    with tc.seeded(0):
        rows = tc.to_numpy([tc.rand(2000, backend=backend) for _ in range(10)])
    with tc.seeded(1):
        rows += tc.to_numpy([tc.rand(2000, backend=backend) for _ in range(10)])
    assert abs(np.corrcoef(rows) - np.eye(20)).max() < 5 / np.sqrt(2000)
    assert abs(np.mean(rows) - 0.5) < 0.01


def test_the_draws_outside_go_on_where_they_were(array):
    def around(interruption):
        before = draws(array(ONES))
        interruption()
        return before + draws(array(ONES))

    def failing_block():
        with pytest.raises(KeyError), tc.seeded(9):
            draws(array(ONES))
            raise KeyError

    found = []
    for interruption in (lambda: None, failing_block):
        tc.manual_seed(0)
        found.append(around(interruption))
        with tc.seeded(3):
            found[-1] += around(interruption)
    assert found[0] == found[1]


def test_threads_that_take_turns_keep_their_own_streams(backend):
    x, turn = tc.asarray(ONES, backend), threading.Barrier(3, timeout=60)
    tc.manual_seed(0)
    expected = [seeded_draws(x, 1), seeded_draws(x, 2), draws(x) + draws(x)]

    def twice():
        turn.wait()
        first = draws(tc.asarray(ONES, backend))
        turn.wait()
        return first + draws(tc.asarray(ONES, backend))

    def in_block(seed):
        with tc.seeded(seed):
            return twice()

    tc.manual_seed(0)
    with ThreadPoolExecutor(2) as pool:
        blocks = [pool.submit(in_block, seed) for seed in (1, 2)]
        outside = twice()
        assert [*(block.result() for block in blocks), outside] == expected


def test_a_gradient_or_a_region_changes_no_draw(array):
    def f(x):
        noise = tc.add(tc.randn_like(x), tc.randint(9, x.shape, like=x))
        return tc.mul(tc.square(tc.dropout(x)), tc.add(noise, tc.randperm(8, like=x)))

    def slope(x):
        return tc.grad(lambda x: tc.sum(tc.recompute(f, x)))(x)

    found = []
    for run in (lambda x: tc.mul(f(x), 2), slope, tc.grad(lambda x: tc.sum(slope(x)))):
        with tc.seeded(0):
            found.append(tc.to_numpy([run(array(ONES)), tc.rand_like(array(ONES))]))
    assert_allclose(found[1:], found[:1] * 2, rtol=1e-6)


def test_on_torch_its_own_draws_and_checkpoints_follow_too():
    x, state = torch.ones(50, requires_grad=True), torch.get_rng_state()
    with tc.seeded(7):
        found = torch.nn.functional.dropout(x)
        out = checkpoint(lambda x: tc.dropout(x).square(), x, use_reentrant=False)
    out.sum().backward()
    assert torch.equal(x.grad, 2 * out) and torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(7)
    assert torch.equal(found, torch.nn.functional.dropout(x))


def test_a_backend_that_knows_nothing_of_it_follows_too(monkeypatch):
    backend, stream = load_backend("numpy"), np.random.default_rng(0)
    monkeypatch.setattr(backend, "follows_seeded", False)
    monkeypatch.setattr(type(backend), "generator", stream)
    state, first = stream.bit_generator.state, seeded_draws(ONES, 1)
    assert first == seeded_draws(ONES, 1) and len(set(first)) == len(first)
    assert stream.bit_generator.state == state


def test_new_weights_and_a_ports_masks_follow_it():
    def weights(seed):
        with tc.seeded(seed):
            return tc.nn.state_dict(tc.nn.build(tc.nn.Linear(3, 2), "numpy"))["weight"].tolist()

    assert weights(1) == weights(1) != weights(2)
    with tc.seeded(0):
        net = tc.port(tc.nn.build(tc.nn.Dropout(), "numpy"), (ONES,), to="nnabla")
    x, masks = nn.NdArray.from_numpy_array(ONES), []
    for _ in range(2):
        net(x)
        with tc.seeded(0):
            masks.append(tc.to_numpy(net(x)))
    assert_array_equal(*masks)


def test_a_model_that_seeds_itself_is_not_captured():
    def forward(x):
        with tc.seeded(0):
            return tc.dropout(x)

    on_oneflow = type("Net", (flow.nn.Module,), {"forward": lambda self, x: forward(x)})()
    sources = {"torch": forward, "nnabla": forward, "oneflow": on_oneflow}
    for backend, source in (sources | {"numpy": host_of(lambda self, x: forward(x))}).items():
        with pytest.raises(tc.PortError, match="cannot hold a seed"):
            tc.capture(source, (tc.asarray(ONES, backend),))


def test_bad_calls():
    for seed in (-1, 0.5, None, 2**63):
        with pytest.raises(tc.ArgumentError, match=r"^seeded: seed must"):
            tc.seeded(seed)
    with tc.seeded(0), pytest.raises(tc.ArgumentError, match=r"^manual_seed: .*inside"):
        tc.manual_seed(0)
