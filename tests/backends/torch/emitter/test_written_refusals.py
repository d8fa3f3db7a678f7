"""Written code follows sizes as the port does, and refuses the calls that the port refuses."""

import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.written_code import written
from support.written_models import host_of, noise
from tensorcompat.core.sizes.functions import SIZE_FUNCTIONS
from tensorcompat.ir.builder import Builder
from tensorcompat_torch import emitter


def with_graphs(**writers):
    """A model of x (batch, x_1), with the graph that each mode's function writes."""
    model = tc.capture(host_of(lambda self, x: x * 2.0), (noise(2, 5),), {0: 1})
    for mode, write in writers.items():
        g = Builder()
        model._program.graphs[mode] = g.finish(write(g, g.input(0)))
    return model


def module_of(model):
    scope = {}
    exec(emitter.emit(model).code, scope)
    return scope["Net"]()


def drawn_graph(seed):
    """Arithmetic on the sizes of the input and of tensors made from it, with rules and regions."""

    def write(g, x):
        draw = random.Random(seed)
        numbers, results = [g.size(x, 0), g.size(x, -1)], []

        def number(depth):
            if depth == 0:
                return draw.choice([*numbers, *numbers, -3, 2, 7, -0.5, 2.5, 0, True])
            name = draw.choice(list(SIZE_FUNCTIONS))
            count = SIZE_FUNCTIONS[name].__code__.co_argcount
            operands = [number(draw.randrange(depth)) for _ in range(count - 1)]
            operands.insert(draw.randrange(count), draw.choice(numbers[-3:]))
            if name == "round":  # Its digits must be an integer.
                operands = [draw.choice(numbers[-3:]), draw.choice([None, 0, 1])]
            numbers.append(g.call(f"size.{name}", *operands))
            return numbers[-1]

        def step(x):
            end = g.call("size.max", g.call("size.int", number(2)) % 9, 1)
            x = g.getitem(g.cat([x, g.sin(x)], 1), (slice(None), slice(-end, None)))
            numbers.append(g.size(x, 1))
            if draw.random() < 0.4:
                g.require(g.call("size.ne", number(2) % 5, 1), f"rule {len(numbers)} holds")
            results.append(number(3))
            return g.sub(g.call("size.min", g.call("size.float", number(2)), 9), x)

        for _ in range(3):
            if draw.random() < 0.3:
                with g.recomputed():
                    x = step(step(x))
            else:
                x = step(x)
        return x, results

    return write


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_size_arithmetic_is_the_ports_or_both_refuse():
    served = refused = 0
    for seed in range(0, 80, 2):
        model = with_graphs(train=drawn_graph(seed), eval=drawn_graph(seed + 1))
        port, net = model.build("numpy"), module_of(model)
        for at, shape in enumerate([(1, 1), (2, 5), (3, 16), (7, 2), (1, 33), (4, 100)] * 2):
            x = noise(*shape)
            try:
                expected = port.train(at < 6)(x)
            except tc.ArgumentError:
                refused += 1
                with pytest.raises((ValueError, ArithmeticError, RuntimeError)):
                    net.train(at < 6)(torch.tensor(x))
                continue
            served += 1
            y, numbers = net.train(at < 6)(torch.tensor(x))
            assert list(map(repr, numbers)) == list(map(repr, expected[1])), seed
            assert_allclose(y, expected[0], rtol=1e-3, atol=1e-3, err_msg=str(seed))
    assert min(served, refused) > 100


def test_each_mode_has_its_own_rules_beside_one_body():
    def graph(least):
        def write(g, x):
            y = g.sin(x)
            g.require(g.size(x, 1) % 2 < 1, "x_1 is even")
            if least:
                g.require(g.size(x, 0) >= least, f'batch is at least {least}, "\n#')
            return y

        return write

    model = with_graphs(train=graph(2), eval=graph(0))
    net = module_of(model)
    assert not hasattr(net, "forward_train") and net.eval()(torch.ones(1, 4)).shape == (1, 4)
    with pytest.raises(ValueError, match="batch is at least 2"):
        net.train()(torch.ones(1, 4))
    script = f"{emitter.emit(model).code}\nNet().eval()(torch.ones(3, 3))"
    done = subprocess.run([sys.executable, "-O", "-c", script], capture_output=True, text=True)
    assert "ValueError: this code serves only sizes for which x_1 is even" in done.stderr


def test_a_size_stands_where_a_number_may():
    def write(g, x):
        n = g.size(x, 1)
        half = g.arange(n / 2, dtype="int64")
        return g.maximum(x, n / 8 - 1), g.clamp(x, -n / 9, x), g.div(n, x), g.pow(-n, half)

    model, x = with_graphs(train=write), noise(2, 7)
    found, expected = module_of(model).train()(torch.tensor(x)), model.build("numpy").train()(x)
    torch.testing.assert_close(tc.to_numpy(found), expected)


class Encoder(torch.nn.Module):
    def forward(self, ids, scale, pairs, mask=None, bias=None, shift=0):
        y = ids[..., None] * scale + pairs["all"][0] * pairs["all"][2]
        return y if bias is None else y - bias


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    square = torch.randn(2, 3, 3)
    example = {"bias": square + 1, "pairs": {"all": (square, None, 2)}, "scale": 0.5}
    example["ids"] = torch.ones(2, 3, dtype=torch.int64)
    model = tc.capture(Encoder(), example, {"ids": 1, "pairs": [1, 2], "bias": [1, 2]})
    return model.build("torch"), written(model, tmp_path_factory.mktemp("encoder"))[1]


IDS, SQUARE = torch.arange(4).view(1, 4), torch.tensor(noise(1, 4, 4))
PAIRS, BIAS = {"all": (SQUARE, None, 2)}, {"bias": SQUARE * 3}


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((IDS, 0.5, PAIRS), BIAS),
        ((IDS.int(),), {"pairs": {"all": [SQUARE, None, 2]}, "scale": 0.5, **BIAS}),
        ((IDS, 0.5, PAIRS), {"bias": SQUARE.long()}),
    ],
)
def test_it_is_called_as_its_source_is(encoder, args, kwargs):
    for net in encoder:
        torch.testing.assert_close(net(*args, **kwargs), Encoder()(*args, **kwargs))


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((IDS, 0.5, PAIRS, SQUARE), {}),
        ((IDS, 0.5, PAIRS), {}),
        ((IDS, 0.5), BIAS),
        ((IDS,), {"pairs": PAIRS, **BIAS}),
        ((IDS, 0.5, PAIRS), {"shift": 1, **BIAS}),
        ((IDS, 1.0, PAIRS), BIAS),
        ((IDS, torch.tensor(0.5), PAIRS), BIAS),
        ((IDS, 0.5, {"all": (SQUARE, None, 3)}), BIAS),
        ((IDS, 0.5, {"all": (SQUARE, SQUARE, 2)}), BIAS),
        ((IDS, 0.5, {"all": (SQUARE, None, 2, SQUARE)}), BIAS),
        ((IDS, 0.5, {"more": SQUARE, **PAIRS}), BIAS),
        ((IDS.float(), 0.5, PAIRS), BIAS),
        ((np.array(IDS), 0.5, PAIRS), BIAS),
        ((IDS[:0], 0.5, {"all": (SQUARE[:0], None, 2)}), {"bias": SQUARE[:0]}),
        ((IDS, 0.5, PAIRS), {"bias": SQUARE[:, :1]}),
    ],
)
def test_it_refuses_the_calls_that_the_port_refuses(encoder, args, kwargs):
    port, net = encoder
    with pytest.raises(tc.ArgumentError):
        port(*args, **kwargs)
    with pytest.raises((ValueError, TypeError)):
        net(*args, **kwargs)


def test_a_fixed_argument_may_be_left_out_only_if_that_gives_it(tmp_path):
    def source(x, shift=1.0, scale=1.0):
        return x * scale + shift

    _, net = written(tc.capture(source, (torch.ones(2, 3), 1.0, 2.0)), tmp_path)
    assert net(torch.ones(1, 3), scale=2.0).tolist() == [[3, 3, 3]]
    with pytest.raises(ValueError, match="scale was fixed at capture to 2"):
        net(torch.ones(1, 3))


def test_two_axes_of_one_input_that_vary_together(tmp_path):
    source = host_of(lambda self, x: tc.matmul(x, x))
    _, net = written(tc.capture(source, (noise(2, 3, 3),), {0: [1, 2]}), tmp_path)
    assert net(torch.ones(1, 5, 5)).shape == (1, 5, 5)
    with pytest.raises(ValueError, match="x must have shape"):
        net(torch.ones(1, 5, 1))
