"""Real Ctrl-Cs during a capture. Wherever one arrives, the process is left as it was."""

import contextlib
import logging
import os
import random
import signal
import sys
import threading
import time
import warnings

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import pytest
import torch

import tensorcompat as tc
from support.written_models import host_of, noise
from tensorcompat.core import dispatch

X = noise(3, 4)
KINDS = ("torch", "oneflow", "nnabla", "tc.nn")


@pytest.fixture(autouse=True)
def pythons_own_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def source_of(kind, also=lambda x: None):
    """The source, its example, and a function that gives its weights and modes."""

    def forward(self, x):
        also(x)
        random.random()
        return tc.sin(self.layers(x))

    if kind == "nnabla":
        scope = {}

        def function(x):
            also(x)
            with nn.parameter_scope("", scope):
                return F.dropout(PF.batch_normalization(PF.affine(x, 4)), 0.5)

        def values():
            return [x.d.tolist() for layer in scope.values() for x in layer.values()]

        return function, tc.asarray(X, kind), values
    layers = {"torch": torch.nn, "oneflow": flow.nn, "tc.nn": tc.nn}[kind]
    body = layers.Sequential(layers.Linear(4, 4), layers.BatchNorm1d(4), layers.Dropout())
    if kind == "tc.nn":
        source, kind = host_of(forward, "oneflow", layers=body), "oneflow"
    else:
        source = type("Net", (layers.Module,), {"forward": forward})()
        source.layers = body

    def state():
        weights = [tc.to_numpy(x).tolist() for x in source.state_dict().values()]
        flags = [(x.requires_grad, x.grad is None) for x in source.parameters()]
        return weights, flags, [module.training for module in source.modules()]

    return source, tc.asarray(X, kind), state


def process_state():
    owners = [flow, flow._C, flow.Tensor, flow.nn.Module, torch, torch.Tensor, torch.nn.Module]
    owners += [torch.autograd.Function, F, nn, tc, random, random.Random, np.random, os]
    scopes = map(vars, [*owners, dispatch])
    return {
        "patches": [{k: id(x) for k, x in scope.items() if callable(x)} for scope in scopes],
        "torch's modes": (
            torch._C._len_torch_dispatch_stack(),
            torch._C._len_torch_function_stack(),
        ),
        "fake": torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE),
        "gradients": (torch.is_grad_enabled(), flow.is_grad_enabled()),
        "nnabla": (nn.get_auto_forward(), id(nn.parameter.get_current_parameter_scope())),
        "Python": (
            sys.gettrace(),
            sys.getprofile(),
            warnings.showwarning,
            logging.root.manager.disable,
        ),
        "Python's draws": (random.getstate(), np.random.get_state()[1].tolist()),
        "draws": (torch.get_rng_state().tolist(), flow.get_rng_state().tolist()),
    }


def press():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def interrupt_captures(kind, count):
    """At seeded moments within a capture. Gives the delay until each was raised."""
    source, x, state = source_of(kind)
    start = time.monotonic()
    tc.port(source, (x,), to="torch")
    # The first capture also imports, so it may take far longer than the others.
    duration, moments, delays = min(time.monotonic() - start, 1.5), random.Random(kind), []
    before = process_state(), state()
    for _ in range(count):
        timer = threading.Timer(moments.uniform(0.02, 1) * duration, press)
        with pytest.raises(KeyboardInterrupt):
            start = time.monotonic()
            timer.start()
            while True:
                tc.port(source, (x,), to="torch")
        delays.append(time.monotonic() - start - timer.interval)
        timer.join()
        assert (process_state(), state()) == before
    return delays


@pytest.mark.filterwarnings("ignore:.*has no")
@pytest.mark.parametrize("kind", KINDS)
def test_a_capture_can_be_interrupted_at_any_moment(kind):
    interrupt_captures(kind, 3)


def computing(x):
    while True:
        x = x + 1.0


def spinning(x):
    while True:
        pass


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("forever", [computing, spinning, lambda x: threading.Event().wait()])
def test_a_source_that_never_returns_is_interrupted(kind, forever):
    def also(x):
        threading.Timer(0.01, press).start()
        forever(x)

    source, x, _ = source_of(kind, also)
    with pytest.raises(KeyboardInterrupt):
        tc.capture(source, (x,))
    assert sys.getprofile() is None


def test_an_interrupt_that_the_source_swallows_still_ends_the_capture():
    def also(x):
        with contextlib.suppress(KeyboardInterrupt):
            press()

    source, x, _ = source_of("tc.nn", also)
    with pytest.raises(KeyboardInterrupt):
        tc.capture(source, (x,))


def test_the_users_own_handler_is_called_and_put_back():
    seen, pressed = [], threading.Event()

    def also(x):
        if not pressed.is_set():
            pressed.set()
            press()

    source, x, _ = source_of("tc.nn", also)
    signal.signal(signal.SIGINT, handler := lambda *_: seen.append("pressed"))
    tc.capture(source, (x,))
    assert signal.signal(signal.SIGINT, signal.default_int_handler) is handler
    assert seen == ["pressed"]
