"""What a source does without calling an ATen op: checkpoints, hooks, and reading from Python."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
import torch.utils.checkpoint as checkpointing
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import replaced
from tensorcompat_torch.autodiff import TorchAutodiff
from tensorcompat_torch.backend import TorchBackend
from tensorcompat_torch.frontend import custom_gradients
from tensorcompat_torch.frontend.rewrites import REWRITES
from tensorcompat_torch.frontend.sized_calls import sized_call
from tensorcompat_torch.frontend.sizes import SYMBOLIC
from tensorcompat_torch.frontend.traced_tensor import Gradient
from tensorcompat_torch.frontend.tracer import Tracer, ValueBranchError

_HOOKS = ("register_hook", "register_post_accumulate_grad_hook")
_VALUE_READS = ("numpy", "tolist", "__array__", "__dlpack__")
_PRINTING = ("__repr__", "__format__")
_REGION = "_checkpoint_without_reentrant_generator"
if hasattr(checkpointing, f"{_REGION}_impl"):  # From 2.14.
    _REGION += "_impl"


@contextlib.contextmanager
def intercepted(tracer: Tracer) -> Iterator[None]:
    """Each patch lies below the public name, which a model may have imported already."""

    def region(*_: Any, **__: Any) -> Iterator[None]:
        with tracer.recomputed():
            yield

    def apply(function: Any, *args: Any) -> Any:
        if function is checkpointing.CheckpointFunction:
            return _reentrant_region(tracer, args[0], args[2:])
        return custom_gradients.applied(tracer, function, args)

    patches = [
        (torch.distributions.Distribution, "_validate_args", False),
        # It compares the mask's values, only to choose a faster kernel.
        (torch.nn.modules.transformer, "_detect_is_causal_mask", _is_declared_causal),
        (TorchBackend, "call_numpy", _refuse_numpy),
        (checkpointing, _REGION, region),
        (torch.autograd.function.FunctionMeta, "__getattribute__", _diverting(apply)),
        (
            TorchAutodiff,
            "attach",
            staticmethod(functools.partial(custom_gradients.attached, tracer)),
        ),
        (builtins, "len", _symbolic_length(len)),
        (math, "sqrt", _or_symbolic(math.sqrt, torch.sym_sqrt)),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(replaced(*patch))
        with _as_if_exporting(), _Methods(tracer), tracer.active():
            yield


@contextlib.contextmanager
def _as_if_exporting() -> Iterator[None]:
    """Libraries then leave out their checks of values, and their caches."""
    compiler = torch.compiler
    if hasattr(compiler, "_session_flags"):  # Newer versions keep them for each thread.
        with compiler._session_flags(compiler._IS_COMPILING, compiler._IS_EXPORTING):
            yield
        return
    with (
        replaced(compiler, "_is_compiling_flag", True),
        replaced(compiler, "_is_exporting_flag", True),
    ):
        yield


def _diverting(apply: Function) -> Function:
    """A `__getattribute__` for Function classes, by which their `apply` calls this one.

    Theirs is native code, which a model may have bound to a name already. It looks up
    `_backward_cls`, turns gradients off, and then calls the `forward` that it finds.
    """
    thread = threading.get_ident()
    # The grad mode of the `apply` that is about to call `forward`.
    pending: list[bool] = []

    def forward(function: Any, *args: Any) -> Any:
        args = args[1:] if args and isinstance(args[0], torch._C._FunctionBase) else args
        with torch.set_grad_enabled(pending.pop()):
            # torch would detach a result that is an argument or a parameter.
            return trees.map_leaves(_aliased, apply(function, *args))

    def look_up(function: Any, name: str) -> Any:
        if threading.get_ident() == thread:
            if name == "_backward_cls":
                pending[:] = [torch.is_grad_enabled()]
            elif pending and name == "forward":
                return functools.partial(forward, function)
        return type.__getattribute__(function, name)

    return look_up


def _aliased(leaf: Any) -> Any:
    return torch.ops.aten.alias(leaf) if torch.is_tensor(leaf) else leaf


def _is_declared_causal(mask: Tensor, is_causal: bool | None = None, size: Any = None) -> bool:
    return is_causal is True


def _refuse_numpy(*_: Any) -> NoReturn:
    raise ValueBranchError("tc.numpy_function or tc.spsa: a port holds no Python code")


def _reentrant_region(tracer: Tracer, function: Function, args: Any) -> Any:
    """This kind has no gradient at all unless one of its arguments has."""
    tracked = torch.is_grad_enabled() and any(torch.is_tensor(x) and x.requires_grad for x in args)
    with tracer.recomputed(), torch.set_grad_enabled(tracked):
        return function(*args)


def _symbolic_length(length: Function) -> Function:
    """Python's `len` would turn a variable batch into the example's."""
    return lambda x, /: x.__len__() if type(x) is FakeTensor else length(x)


def _or_symbolic(function: Function, symbolic: Function) -> Function:
    return lambda x, /: symbolic(x) if isinstance(x, SYMBOLIC) else function(x)


class _Methods(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(function, *args)
        if name in _HOOKS:
            self._tracer.refuse(f"Tensor.{name}: a port cannot keep a hook on a gradient")
            return torch.utils.hooks.RemovableHandle(OrderedDict())
        if name in _VALUE_READS:
            return function(self._known(args[0]), *args[1:], **kwargs)
        if name in _PRINTING:
            return "tensor(...)"
        if name == "retain_grad":
            return None
        if name == "requires_grad_" and isinstance(args[0], FakeTensor):
            return self._set_requires_grad(*args, **kwargs)
        if function in (torch.autograd.grad, torch.autograd.backward, torch.Tensor.backward):
            raise ValueBranchError("a gradient that is taken inside the model")
        if name in REWRITES:
            return REWRITES[name](function, *args, **kwargs)
        if (call := sized_call(function, args, kwargs)) is not None:
            return self._tracer.__torch_dispatch__(call[0], (), call[1])
        return function(*args, **kwargs)

    def _attribute(self, accessor: Any, x: Tensor, *value: Any) -> Any:
        name = getattr(accessor.__self__, "__name__", "")
        if name == "data":
            return self._set_data(x, *value) if value else x.detach()
        if name != "requires_grad" or not isinstance(x, FakeTensor):
            return accessor(x, *value)
        if value:
            return self._set_requires_grad(x, *value)
        return self._tracer.tensors[x].memory.gradient == Gradient.REQUIRED

    def _set_requires_grad(self, x: Tensor, requires_grad: bool = True) -> Tensor:
        if requires_grad:
            self._tracer.tensors[x].memory.gradient = Gradient.REQUIRED
        return x

    def _set_data(self, x: Tensor, value: Tensor) -> None:
        if x.shape != value.shape or x.dtype != value.dtype:
            raise ValueBranchError("an assignment to .data of another shape or dtype")
        with torch.no_grad():
            x.copy_(value)

    def _known(self, x: Tensor) -> Tensor:
        value = self._tracer.folder.value(self._tracer.tensors[x], may_fix_sizes=True)
        if value is None:
            raise ValueBranchError
        return value
