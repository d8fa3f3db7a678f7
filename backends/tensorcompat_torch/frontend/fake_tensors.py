"""Finds the shapes of an op's results, by running it on fake tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental import _config as symbolic_config

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting.frontend import only_libraries
from tensorcompat_torch.frontend import result_shapes

AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality

# What these ask about sizes only chooses a kernel, or repeats a check that the port's op makes.
_SHAPED_BY_ONE_RULE = ("conv", "group_norm", "instance_norm", *result_shapes.UNGUARDED)


def _recurrent(x: Tensor, state: Any, _weights: Any, *options: Any) -> tuple[Tensor, ...]:
    """torch's own rule loops over the steps, which would fix their number."""
    states = state if isinstance(state, (list, tuple)) else [state]
    *_, bidirectional, batch_first = options
    width = states[0].shape[-1] * (1 + bidirectional)
    if batch_first:
        output = x.new_empty(x.shape[1], x.shape[0], width).transpose(0, 1)
    else:
        output = x.new_empty(*x.shape[:2], width)
    return output, *(h.new_empty(h.shape) for h in states)


def _same_shape(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x)


def _dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """An inactive one gives the tensor itself, where torch's rule for fakes gives a copy."""
    return torch.empty_like(x) if training and p else x


_DROPOUTS = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
_RULES: dict[str, Function] = {
    **result_shapes.RULES,
    **{f"{name}.default": _dropout for name in _DROPOUTS},
    **dict.fromkeys(("lstm.input", "gru.input", "rnn_tanh.input", "rnn_relu.input"), _recurrent),
    # A conjugate view would be resolved behind the tracer's back.
    **dict.fromkeys(("_conj.default", "_neg_view.default"), _same_shape),
    "conj.default": lambda x: torch.empty_like(x) if x.is_complex() else x,
    # torch's own rules take several times as long.
    "layer_norm.default": lambda x, *_: x.new_empty(x.shape),
    "batch_norm.default": _same_shape,
    "linear.default": lambda x, weight, *_: x.new_empty((*x.shape[:-1], *weight.shape[:-1])),
}


class FakeTensors:
    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._mode = FakeTensorMode(shape_env=environment, allow_fallback_kernels=True)

    def empty(self, shape: Any, dtype: Any) -> Tensor:
        with self._active():
            return torch.empty(shape, dtype=dtype)

    def like(self, real: Tensor) -> Tensor:
        with self._active():
            return torch.empty_strided(real.shape, real.stride(), dtype=real.dtype)

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        name, rule = op.overloadpacket.__name__, _RULES.get(op.__name__, op)
        with self._active():
            if name.startswith(_SHAPED_BY_ONE_RULE):
                with self._environment.suppress_guards():
                    return rule(*args, **kwargs)
            if not name.startswith("squeeze"):
                # Ops then ask whether a size is 1 only where a 1 is needed, as to broadcast.
                with (
                    symbolic_config.patch(backed_size_oblivious=True),
                    contextlib.suppress(RuntimeError),
                ):
                    return rule(*args, **kwargs)
            return rule(*args, **kwargs)

    @contextlib.contextmanager
    def _active(self) -> Iterator[None]:
        with (
            only_libraries(),
            torch.utils._python_dispatch._disable_current_modes(),
            torch._C.DisableTorchFunction(),
            torch._C._SetExcludeDispatchKeyGuard(AUTOGRAD, False),
            torch.no_grad(),
            enable_python_dispatcher(),
            self._mode,
        ):
            yield


def shares_memory(first: Tensor, second: Tensor) -> bool:
    return bool(torch._C._is_alias_of(first, second))
