"""Recompute regions. torch's own checkpoint does not notice if the values come back different."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.checkpoint import checkpoint

from tensorcompat.extend import (
    ArgumentError,
    Array,
    Fingerprint,
    Region,
    Statistics,
    Tensor,
)
from tensorcompat_torch.generators import CPU, borrowed, in_own_stream, state_of


def recompute(function: Callable[[], Any], tensors: Sequence[Tensor]) -> Any:
    if torch.compiler.is_compiling():
        # From its arguments, checkpoint learns which devices' generators to restore.
        return checkpoint(lambda *_: function(), *tensors, use_reentrant=False)
    # Under torch.func, a rerun would find the transform's tensors gone.
    if not torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return function()
    return _Region(function, tensors).run()


class _Handle(NamedTuple):
    position: int
    # Takes the place of autograd's own check for writes in place, which hooks turn off.
    was_overwritten: list[bool]


class _Region(Region):
    def __init__(self, function: Callable[[], Any], tensors: Sequence[Tensor]) -> None:
        super().__init__(function)
        devices = {x.device for x in tensors if not x.is_meta} | {CPU}
        self._states = [(device, _own_state(device)) for device in devices]
        self._autocasts = [
            partial(
                torch.autocast,
                kind,
                torch.get_autocast_dtype(kind),
                torch.is_autocast_enabled(kind),
            )
            for kind in {device.type for device in devices}
            if torch.amp.is_autocast_available(kind)
        ]

    def run(self) -> Any:
        result = super().run()
        # Rewinding a generator that the region does not use could only disturb other threads.
        self._states = [
            (at, state) for at, state in self._states if not _own_state(at).equal(state)
        ]
        return result

    @contextmanager
    def hooks(
        self, pack: Callable[[Tensor], int], unpack: Callable[[int], Tensor]
    ) -> Iterator[None]:
        versions: list[tuple[Tensor, int, _Handle]] = []

        def pack_detached(x: Tensor) -> _Handle:
            # With its graph, a saved result would make a cycle that is never freed.
            handle = _Handle(pack(x.detach().requires_grad_(x.requires_grad)), [])
            versions.append((x, x._version, handle))
            return handle

        def unpack_intact(handle: _Handle) -> Tensor:
            if handle.was_overwritten:
                raise ArgumentError(
                    "recompute: fn wrote in place to a tensor that a gradient needs"
                )
            return unpack(handle.position)

        try:
            with torch.autograd.graph.saved_tensors_hooks(pack_detached, unpack_intact):
                yield
        finally:
            for x, version, handle in versions:
                if x._version != version:
                    handle.was_overwritten.append(True)
            versions.clear()

    @contextmanager
    def as_at_first(self) -> Iterator[None]:
        with ExitStack() as stack:
            contexts: list[AbstractContextManager[Any]] = [borrowed(*x) for x in self._states]
            contexts += [torch.inference_mode(False), torch.enable_grad()]
            for context in (*contexts, *(autocast() for autocast in self._autocasts)):
                stack.enter_context(context)
            statistics = Statistics()
            stack.callback(statistics.restore)
            stack.enter_context(register_module_forward_pre_hook(statistics.note))
            yield

    def copy(self, x: Tensor) -> Tensor:
        return x.clone()

    def fingerprint(self, x: Tensor) -> Fingerprint | None:
        # The recurrent kernels save their workspace as bytes, of which some are never written.
        is_plain = type(x) is torch.Tensor and x.layout == torch.strided and not x.is_nested
        if not is_plain or x.is_meta or x.is_quantized or x.dtype == torch.uint8:
            return None
        x = torch.view_as_real(x.detach().resolve_conj()) if x.is_complex() else x.detach()
        # In the order of its memory and without its repeats, it needs no copy.
        order = sorted(range(x.ndim), key=lambda dim: -x.stride(dim))
        compact = x[tuple(slice(None if stride else 1) for stride in x.stride())].permute(order)
        if x.is_floating_point() and x.element_size() < 4:
            compact = compact.float()
        return Fingerprint.of(compact)._replace(shape=(*x.shape, *order))

    def is_same(self, x: Tensor, fingerprint: Fingerprint) -> bool:
        found = self.fingerprint(x)
        epsilon = torch.finfo(x.dtype).eps if x.is_floating_point() or x.is_complex() else 0.0
        # On other devices, kernels may add in another order on each call.
        tolerance = min(32 * epsilon, 1e-5) if x.is_cpu else epsilon**0.5
        return found is not None and fingerprint.matches(found, tolerance, _read)


def _own_state(device: torch.device) -> Tensor:
    return in_own_stream(device, state_of, device)


def _read(x: Tensor) -> Array:
    array: Array = x.numpy(force=True)
    return array
