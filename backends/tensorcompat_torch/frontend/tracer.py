"""Translates each ATen op as the source calls it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tensorcompat.extend import Function, Tensor, dtypes, trees
from tensorcompat.porting.frontend import (
    Signature,
    UntranslatableError,
    Value,
    running_frames,
    source_line,
)
from tensorcompat_torch.frontend import as_strided, schemas
from tensorcompat_torch.frontend.aten.table import AtenInfo, Operand, Part, Writer
from tensorcompat_torch.frontend.constant_folding import ConstantFolder
from tensorcompat_torch.frontend.fake_tensors import AUTOGRAD, FakeTensors, shares_memory
from tensorcompat_torch.frontend.module_stack import ModuleStack
from tensorcompat_torch.frontend.randomness import formula_for
from tensorcompat_torch.frontend.sizes import SYMBOLIC, Sizes
from tensorcompat_torch.frontend.tensor_lookup import TensorLookup
from tensorcompat_torch.frontend.traced_tensor import Gradient, TracedTensor, fresh

aten = torch.ops.aten
# These take only the shape or the dtype of the tensor.
_UNTRACKED = ("_like", "new_")
_TAKE_TENSORS_AS_NUMBERS = ("add", "sub", "rsub", "mul", "div", "lt", "le", "gt", "ge", "select")


class ValueBranchError(Exception):
    """The source needs a tensor's values in Python, so the trace cannot go on."""


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, root: Any, signature: Signature) -> None:
        super().__init__()
        self.g, self.modules, self.folder = Writer(signature), ModuleStack(root), ConstantFolder()
        self.sizes = Sizes(self.g)
        self.fakes = FakeTensors(self.sizes.environment)
        self.tensors = TensorLookup(root, self.g, self.fakes, self.folder)
        # Each is shown (op, arguments by name, results) after a call.
        self.observers: list[Function] = []
        self._decomposing: list[Any] = []
        # By the symbol that `item` gave: a tensor of no axes.
        self._read_numbers: dict[Any, TracedTensor] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Below autograd, composite ops such as `linear` arrive whole."""
        exclude = torch._C._SetExcludeDispatchKeyGuard
        with exclude(AUTOGRAD, True), exclude(torch._C.DispatchKey.ADInplaceOrView, True), self:
            yield

    def recomputed(self) -> contextlib.AbstractContextManager[None]:
        self.g.calls = self.modules.calls(running_frames())
        return self.g.recomputed()

    def refuse(self, what: str) -> Any:
        self.g.calls = self.modules.calls(running_frames())
        return self.g.refuse(what, source_line())

    def operand(self, traced: TracedTensor) -> Operand:
        overwrite = functools.partial(traced.write, gradient=Gradient.NONE)
        return Operand(traced.read(), traced.example, self.sizes.number, overwrite)

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is torch.ops.prim.device.default:
            return args[0].fake_device
        if op.namespace in ("prim", "profiler"):
            return op(*args, **kwargs)
        if not self._decomposing:
            self.g.calls = self.modules.calls(running_frames())
        try:
            result = self._dispatched(op, args, kwargs)
        except UntranslatableError as error:
            if self._decomposing:
                raise
            return self._refused(op, args, kwargs, error)
        for observe in () if self._decomposing else self.observers:
            observe(op, schemas.bound(op, args, kwargs), result)
        return result

    def _refused(self, op: Any, args: Any, kwargs: Any, error: Exception) -> Any:
        """Stand-ins let the trace go on, so that all refusals are reported at once."""
        name = schemas.name_of(op)
        stand_in = self.refuse(f"{name if '::' in name else f'aten.{name}'}: {error}")
        if op.overloadpacket is aten.lift_fresh:
            result = self.fakes.like(args[0])
        else:
            result = self.fakes.run(op, *self._with_examples(args, kwargs))
        for x in filter(torch.is_tensor, trees.leaves(result)):
            self.tensors[x] = fresh(x, stand_in, Gradient.NONE)
            self.sizes.learn(x, stand_in)
        return result

    def _dispatched(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op.overloadpacket in (aten.lift_fresh, aten.lift_fresh_copy):
            return self._shown(self.tensors.constant(args[0], is_new=True))
        if op.overloadpacket in schemas.VALUE_READS:
            return self._value_read(op, args, kwargs)
        if kwargs.get("generator") is not None:
            raise UntranslatableError("it draws from a generator of its own")
        if torch.Tag.inplace_view in op.tags:
            return self._reshaped_in_place(op, args, kwargs)
        if (formula := formula_for(op)) is not None:
            return self._decomposed(op, formula, args, kwargs)
        if op is aten.as_strided.default:
            args, kwargs = self._on_whole_memory(**schemas.bound(op, args, kwargs)), {}
        result = self.fakes.run(op, *self._with_examples(args, kwargs))
        examples = [x for x in trees.leaves(result) if torch.is_tensor(x)]
        if not examples and not op._schema.is_mutable:
            return result
        traced = _map_tensors(self.tensors.__getitem__, (args, kwargs))
        arguments = schemas.bound(op, *traced)
        first: Any = next(iter(arguments.values()), None)
        if isinstance(first, TracedTensor) and result is first.example and not schemas.written(op):
            return args[0]
        if op.overloadpacket is aten.detach:
            results = [first.detach(result)]
        elif (results := self._translated(op, arguments, examples)) is NotImplemented:
            return self._decomposed(op, schemas.decomposition_of(op), args, kwargs)
        if schemas.written(op):
            given = schemas.bound(op, args, kwargs)
            return trees.refill(result, (given[name] for name in schemas.written(op)))
        self.folder.call(op, traced, results)
        for each in results:
            self._shown(each)
        return result

    def _shown(self, traced: TracedTensor) -> Tensor:
        self.tensors[traced.example] = traced
        return traced.example

    def _with_examples(self, args: Any, kwargs: Any) -> Any:
        return _map_tensors(self.tensors.example, (args, kwargs))

    def _translated(self, op: Any, arguments: dict[str, Any], examples: Sequence[Tensor]) -> Any:
        """The Traced of each result, or NotImplemented."""
        inputs = [leaf for leaf in trees.leaves(arguments) if isinstance(leaf, TracedTensor)]
        is_complex = any(x.is_complex() for x in (*examples, *(x.example for x in inputs)))
        translation = schemas.translation_of(op, is_complex=is_complex)
        if translation is None:
            return NotImplemented
        schemas.require_known_kinks(op)
        targets = [arguments[name] for name in schemas.written(op)]
        if targets and (functional := schemas.functional(op)) is not None:
            # `x.gt_(0)` stores floats, where `x.gt(0)` gives bools.
            given = schemas.for_translation(op, trees.map_leaves(_example_of, arguments))
            examples = trees.leaves(self.fakes.run(functional, *given))
        described = [AtenInfo(example, self.sizes.number) for example in examples]
        if odd := [x.dtype for x in described if x.dtype not in dtypes.DTYPES]:
            raise UntranslatableError(f"it makes a tensor of dtype {odd[0]}")
        if schemas.name_of(op).removesuffix("_") in _TAKE_TENSORS_AS_NUMBERS:
            arguments = {name: self._as_tensor(value) for name, value in arguments.items()}
        args, kwargs = schemas.for_translation(op, trees.map_leaves(self._argument, arguments))

        def translate(*given: Any) -> Any:
            self.g.results = described
            found = translation(self.g, *given, **kwargs)
            return found if found is NotImplemented else trees.leaves(found)

        if not targets and any(shares_memory(y, x.example) for y in examples for x in inputs):
            of_first = all(shares_memory(y, inputs[0].example) for y in examples)
            if of_first and isinstance(args[0], Operand):
                return self._views(inputs[0], examples, translate, args)
            return NotImplemented
        if (values := translate(*args)) is NotImplemented:
            return NotImplemented
        gradient = _gradient(op, inputs)
        if not targets:
            return [self._made(*pair, gradient) for pair in zip(examples, values, strict=True)]
        for target, value, found in zip(targets, values, described, strict=True):
            wanted = AtenInfo(target.example, self.sizes.number).dtype
            target.write(value if found.dtype == wanted else self.g.astype(value, wanted), gradient)
        return targets

    def _made(self, example: Tensor, value: Value, gradient: Gradient) -> TracedTensor:
        self.sizes.learn(example, value)
        return fresh(example, value, gradient)

    def _views(
        self,
        base: TracedTensor,
        examples: Sequence[Tensor],
        translate: Function,
        args: Sequence[Any],
    ) -> Any:
        # A view that is taken while autograd is off is detached afterwards.
        first = base.alias.read()
        found = {first.node: translate(args[0].holding(first), *args[1:])}
        if found[first.node] is NotImplemented:
            return NotImplemented

        def step_to(position: int) -> Function:
            def step(x: Value) -> Any:
                if x.node not in found:
                    found[x.node] = translate(args[0].holding(x), *args[1:])
                return found[x.node][position]

            return step

        key = part.key if isinstance(part := found[first.node][0], Part) else None
        return [base.view(example, step_to(at), key) for at, example in enumerate(examples)]

    def _as_tensor(self, value: Any) -> Any:
        is_symbolic = isinstance(value, SYMBOLIC)
        return self._read_numbers.get(value.node.expr, value) if is_symbolic else value

    def _argument(self, leaf: Any) -> Any:
        if isinstance(leaf, TracedTensor):
            return self.operand(leaf)
        if isinstance(leaf, torch.dtype):
            return str(leaf.to_real()).removeprefix("torch.")
        return self.sizes.number(leaf)

    def _decomposed(self, op: Any, decomposition: Function | None, args: Any, kwargs: Any) -> Any:
        if decomposition is None or op in self._decomposing:
            is_known = schemas.translation_of(self._decomposing[0] if self._decomposing else op)
            raise UntranslatableError(
                f"it has no translation{' for such arguments' * bool(is_known)}"
            )
        self._decomposing.append(op)
        try:
            with self.active():
                result = decomposition(*args, **kwargs)
        finally:
            self._decomposing.pop()
        if result is NotImplemented:
            return self._decomposed(op, None, args, kwargs)
        return result

    def _value_read(self, op: Any, args: Any, kwargs: Any) -> Any:
        is_item = op.overloadpacket in (aten.item, aten._local_scalar_dense)
        known = functools.partial(self.folder.value, may_fix_sizes=not is_item)
        values = _map_tensors(lambda x: known(self.tensors[x]), args)
        if all(value is not None for value in values):
            return op(*values, **kwargs)
        if not is_item:
            raise ValueBranchError
        # It is refused only if Python branches on it, or if an op needs it as a number.
        number, x = self.fakes.run(op, *self._with_examples(args, kwargs)), self.tensors[args[0]]
        if isinstance(number, SYMBOLIC):
            value, example = x.without_gradient(), self.fakes.empty((), x.example.dtype)
            value = self.g.reshape(value, ()) if x.example.dim() else value
            self._read_numbers[number.node.expr] = fresh(example, value, Gradient.NONE)
        return number

    def _reshaped_in_place(self, op: Any, args: Any, kwargs: Any) -> Tensor:
        """`unsqueeze_` and its like make the tensor a view of what it was."""
        x, functional = args[0], schemas.functional(op)
        if functional is None or self.tensors[x].example is not x:
            raise UntranslatableError("it changes a tensor's shape or memory in place")
        before = self.tensors[x]
        before.example = self.fakes.run(aten.alias.default, (x,), {})
        self.tensors[before.example] = before
        after = self.tensors[self._dispatched(functional, (before.example, *args[1:]), kwargs)]
        self.fakes.run(op, args, kwargs)
        self.tensors[x] = after
        after.example = x
        return x

    def _on_whole_memory(self, /, **arguments: Any) -> tuple[Any, ...]:
        x, size, stride, offset = arguments.values()
        traced = self.tensors[x]
        if traced.memory.root.example.dtype != traced.example.dtype:
            raise UntranslatableError("it addresses complex memory as real, or real as complex")
        offset = traced.example.storage_offset() if offset is None else offset
        as_strided.require_inside(traced, size, stride, offset)
        return self._shown(as_strided.whole_memory(traced, self.fakes)), size, stride, offset


def _map_tensors(function: Function, tree: Any) -> Any:
    return trees.map_leaves(lambda leaf: function(leaf) if torch.is_tensor(leaf) else leaf, tree)


def _example_of(leaf: Any) -> Any:
    return leaf.example if isinstance(leaf, TracedTensor) else leaf


def _gradient(op: Any, inputs: Sequence[TracedTensor]) -> Gradient:
    if not torch.is_grad_enabled() or any(mark in op.__name__ for mark in _UNTRACKED):
        return Gradient.NONE
    return max((x.memory.gradient for x in inputs), default=Gradient.NONE)
