"""A torch module or function as a Source."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat.porting.frontend import (
    Call,
    Examples,
    Graph,
    PortError,
    Source,
    Subject,
    UntranslatableError,
    Variable,
    Weight,
    plain,
    positional_names,
    require_no_history,
)
from tensorcompat_torch.backend import backend
from tensorcompat_torch.frontend.defects import AvoidingDefects
from tensorcompat_torch.frontend.devices import is_distributed
from tensorcompat_torch.frontend.grad_modes import require_one_result
from tensorcompat_torch.frontend.randomness import GivenDrawsMode
from tensorcompat_torch.frontend.record_graph import recorded
from tensorcompat_torch.frontend.restore_model import (
    attributes,
    borrowed,
    changed_attributes,
    lenient_gradient_flags,
    named_tensors,
)
from tensorcompat_torch.frontend.size_one_branches import Branches, checked_at_one
from tensorcompat_torch.frontend.stale_values import is_stale, reload, switch_modes
from tensorcompat_torch.frontend.variables import PythonVariables


class TorchSource(Source):
    backend = reference_backend = "torch"
    has_caches_emptied = True

    def __init__(self, model: Function) -> None:
        self._function, self._root = model, _owner(model)
        self._variables = PythonVariables(model)
        # The modes in which each call starts by having the source renew what it has cached.
        self._refreshed: set[str] = set()
        self.name = getattr(model, "__name__", type(model).__name__)
        self.mode = "train" if self._root.training else "eval"
        self.positional = positional_names(getattr(model, "forward", model))
        # A parameter that changes dtype loses the hook by which DDP averages its gradient.
        self.has_float64 = not is_distributed()
        if any(isinstance(module, torch.jit.ScriptModule) for module in self._root.modules()):
            raise PortError("the source holds TorchScript; port the module that it was made from")

    def weights(self, call: Call) -> dict[str, Weight]:
        weights: dict[str, Weight] = {}
        copies: dict[int, Weight] = {}
        holders: dict[int, str] = {}
        for name, tensor, role in named_tensors(self._root):
            if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
                raise PortError(f"{name} has no values yet; load or run the model first")
            if tensor.dtype == torch.bfloat16 or tensor.is_quantized or tensor.is_sparse:
                raise PortError(f"{name} cannot be ported; convert the model to float32 first")
            if tensor.is_inference() and tensor.requires_grad:
                raise PortError(f"{name} was made under inference_mode; make the model outside it")
            if id(tensor) not in copies:
                is_trained = role == "trained" and tensor.numel()
                if is_trained and holders.setdefault(tensor.data_ptr(), name) != name:
                    raise PortError(
                        f"{name} and {holders[tensor.data_ptr()]} are two tensors in one memory; "
                        "tie them by assigning the same Parameter to both"
                    )
                copies[id(tensor)] = Weight(backend.to_numpy([tensor])[0], role)
            weights[name] = copies[id(tensor)]
        return weights

    def variables(self, holder: Any) -> list[Variable]:
        return [*super().variables(holder), *self._variables.unsaved_buffers(self._root)]

    def settle(self, mode: str, examples: Examples) -> None:
        call = examples.call(mode)
        require_one_result(self, call)
        if mode in self._refreshed or not is_stale(self, self._root, call, moved=True):
            return
        if is_stale(self, self._root, call, moved=False):
            raise UntranslatableError(
                f"the source gives other results after load_state_dict or {mode}(), as if it had "
                f"cached a value from other weights; call {mode}() before it is captured"
            )
        self._refreshed.add(mode)
        if is_stale(self, self._root, call, moved=True):
            raise UntranslatableError(
                "the source computes a value from its weights while they are loaded, which a port "
                "would not repeat; compute it in forward"
            )

    def _called(self, mode: str, /, *args: Any, **kwargs: Any) -> Any:
        if mode in self._refreshed:
            switch_modes(self._root)
        return self._function(*args, **kwargs)

    def record(self, mode: str, examples: Examples) -> Graph:
        if examples.sizes:
            with contextlib.suppress(PortError):  # The source may need `int` as a dtype.
                return self._recorded(mode, examples, converts=True)
        return self._recorded(mode, examples, converts=False)

    def _recorded(self, mode: str, examples: Examples, *, converts: bool) -> Graph:
        function = functools.partial(self._called, mode)

        def trace(branches: Branches) -> Graph:
            with self._in_mode(mode):
                before = attributes(self._root, self._variables)
                graph = recorded(function, self._root, mode, examples, branches, converts=converts)
                changed = changed_attributes(self._root, self._variables, before)
            if changed:
                require_no_history(self, mode, examples, graph, changed)
            return graph

        branches = Branches()
        return checked_at_one(trace(branches), branches, trace, examples)

    @contextlib.contextmanager
    def prepared(self, call: Call) -> Iterator[Subject]:
        # A checkpoint's replay would move them a second time. In a port, state changes once.
        buffers_after: dict[str, Tensor] = {}

        def forward(*args: Any, **kwargs: Any) -> Any:
            # The model may write into its inputs, which autograd allows only in a copy.
            args, kwargs = trees.map_leaves(_copied, (args, kwargs))
            result = self._called(call.mode, *args, **kwargs)
            buffers = self._root.named_buffers(remove_duplicate=False)
            buffers_after.update({name: x.detach().clone() for name, x in buffers})
            return plain(result, torch.is_tensor)

        def tensors() -> dict[str, Tensor]:
            return {name: x for name, x, _ in named_tensors(self._root)} | buffers_after

        def switch(other: Call) -> None:
            if not first:
                first.update({name: x.detach().clone() for name, x in tensors().items()})
            buffers_after.clear()
            _load(tensors(), first)
            _load(tensors(), other.weights)
            given.draws = other.draws

        given, first = GivenDrawsMode(call.draws, in_float64=call.in_float64), dict[str, Tensor]()
        with self._in_mode(call.mode), contextlib.ExitStack() as stack:
            _load(tensors(), call.weights)
            for x in tensors().values() if call.in_float64 else ():
                if x.dtype == torch.float32:
                    x.data = x.data.double()
            stack.enter_context(given)
            stack.enter_context(lenient_gradient_flags())
            if call.defects is not None:
                stack.enter_context(AvoidingDefects(call.defects))
            if call.watch is not None:
                for path, module in self._root.named_modules():
                    module.register_forward_hook(functools.partial(_show, call.watch, path))
            yield Subject(forward, tensors, switch)

    @contextlib.contextmanager
    def _in_mode(self, mode: str) -> Iterator[None]:
        with borrowed(self._root, self._variables):
            if mode != self.mode:
                try:
                    self._root.train(mode == "train")
                except NotImplementedError as error:
                    raise PortError(f"the source cannot change its mode: {error}") from error
            if mode in self._refreshed:
                reload(self._root)
            yield


def _owner(function: Function) -> Any:
    """The module itself, a method's module, or one that holds what a function names."""
    named: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        named = {**dict(zip(positional_names(function.func), function.args, strict=False))}
        named.update(function.keywords)
        function = function.func
    if isinstance(bound := getattr(function, "__self__", function), torch.nn.Module):
        return bound
    if inspect.isroutine(function) and hasattr(function, "__code__"):
        variables = inspect.getclosurevars(function)
        named.update({**variables.globals, **variables.nonlocals})
    named.update(getattr(bound, "__dict__", {}))
    owner = torch.nn.Module()
    for name, value in sorted(named.items()):
        if isinstance(value, (torch.nn.Module, torch.nn.Parameter)) and not hasattr(owner, name):
            setattr(owner, name, value)
    owner.training = any(child.training for child in owner.children())
    return owner


def _load(tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
    for name in values.keys() & tensors.keys():
        x, new = tensors[name].detach(), torch.as_tensor(values[name])
        # A buffer that is a cache may have changed its shape, and an expanded one takes no write.
        if x.shape == new.shape and not x.equal(new):
            x.copy_(new)


def _copied(leaf: Any) -> Any:
    return leaf.clone() if torch.is_tensor(leaf) else leaf


def _show(watch: Function, path: str, _module: Any, _inputs: Any, result: Any) -> None:
    for leaf in trees.leaves(result):
        if torch.is_tensor(leaf) and leaf.is_floating_point():
            watch(path, backend.to_numpy([leaf])[0])
