"""Lends torch's default generators to `tc.seeded` blocks and to reruns of `tc.recompute`.

Private generators would not do: attention, RNNs and compiled code take none, and torch's own
checkpoint rewinds only the default ones. So a generator holds the state of its latest borrower,
and an op in another thread swaps its own state in while it draws.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from tensorcompat.extend import Tensor, seeded_block

T = TypeVar("T")

CPU = torch.device("cpu")
_lock = threading.RLock()


def state_of(device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    return torch.get_device_module(device).get_rng_state(device)


def _set_state(device: torch.device, state: Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)


@dataclass(eq=False)
class _Stream:
    # None for the stream of all threads that have borrowed nothing.
    thread: int | None = None
    # Out of date while the generator holds it.
    state: Tensor = None


class _Generator:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.streams = [_Stream()]
        self.held = self.streams[0]

    def hold(self, stream: _Stream) -> None:
        if stream is not self.held:
            self.held.state = state_of(self._device)
            _set_state(self._device, stream.state)
            self.held = stream

    def of_this_thread(self) -> _Stream:
        thread = threading.get_ident()
        return next((x for x in reversed(self.streams) if x.thread == thread), self.streams[0])


_lent: dict[torch.device, _Generator] = {}


@contextmanager
def borrowed(device: torch.device, state: Tensor) -> Iterator[None]:
    """Inside, this thread's draws on `device` start from `state`."""
    stream = _Stream(threading.get_ident(), state)
    with _lock:
        generator = _lent.setdefault(device, _Generator(device))
        generator.hold(stream)
        generator.streams.append(stream)
    try:
        yield
    finally:
        with _lock:
            generator.streams.remove(stream)
            generator.hold(generator.streams[-1])
            if len(generator.streams) == 1:
                del _lent[device]


def follow_seed(device: torch.device) -> None:
    """Seeds the generator of `device` for the `tc.seeded` block that this thread is in, once."""
    block = seeded_block()
    if block is not None and device not in block.generators and device.type != "meta":
        block.generators.add(device)
        # The CPU's generator reads only the lowest 32 bits of a seed.
        seed = block.seed if block.seed < 2**32 else block.next_seed(f"torch {device}")
        state = torch.Generator(device).manual_seed(seed).get_state()
        block.cleanup.enter_context(borrowed(device, state))


def in_own_stream(device: torch.device, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Calls `function` while the generator of `device` holds this thread's state."""
    if torch.compiler.is_compiling():
        return function(*args, **kwargs)
    with _lock:
        follow_seed(device)
        if not _lent or (generator := _lent.get(device)) is None:
            return function(*args, **kwargs)
        before = generator.held
        generator.hold(generator.of_this_thread())
        try:
            return function(*args, **kwargs)
        finally:
            generator.hold(before)
