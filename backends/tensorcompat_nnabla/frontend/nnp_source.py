"""An .nnp or .nntxt as a Source. nnabla never opens it: it gets what the checked readers found."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nnabla as nn
import numpy as np
from google.protobuf import text_format  # type: ignore[import-untyped]
from nnabla.utils import nnabla_pb2

from tensorcompat.extend import (
    MEMORY_LIMIT,
    ArgumentError,
    Shape,
    Tensor,
    read_checkpoint,
    read_members,
)
from tensorcompat.porting.frontend import (
    Call,
    FormatError,
    PortError,
)
from tensorcompat_nnabla.frontend import executors, saved_batch_size
from tensorcompat_nnabla.frontend.base_axes import ADVICE
from tensorcompat_nnabla.frontend.function_source import FunctionSource
from tensorcompat_nnabla.frontend.networks import Network
from tensorcompat_nnabla.frontend.trace import Trace

# A file's batch size is often that of training, which would make every check slow.
_LARGEST_EXAMPLE = 2


class NnpSource(FunctionSource):
    """Eval mode is the network of an executor, and train mode the model in the training network."""

    def __init__(self, path: Path, executor: str | None = None) -> None:
        members, checkpoint = read_members(path), read_checkpoint(path)
        with _reading(path):
            self._proto = _parsed(members)
            self._executor = executors.chosen(self._proto, executor)
            self._runtime, remarks = executors.runtime_network(self._proto, self._executor)
            self._scope = {
                name: nn.Variable.from_numpy_array(
                    array.astype(np.float32), need_grad=checkpoint.need_grad.get(name, True)
                )
                for name, array in checkpoint.weights.items()
            }
            self._require_parameters(self._runtime)
        super().__init__(self._scope)
        self.name, self.positional = path.stem, tuple(self._runtime.inputs)
        self._aliases = {x.data_name: x.variable_name for x in self._executor.data_variable}
        self._notes += remarks
        self._training: Network | None = None

    def example(self, inputs: Any) -> Any:
        """This also settles the networks, as only the inputs may show how they were shaped."""
        given = self._shapes_of(inputs)
        saved = self._saved_shapes(given)
        self._runtime = runtime = saved_batch_size.freed(self._runtime, saved, self._scope)
        shapes = [saved[name] for name in runtime.inputs]
        small = saved_batch_size.with_batch(
            runtime, shapes, min(runtime.batch_size, _LARGEST_EXAMPLE)
        )
        is_marked = any(runtime.shapes[name][:1] == (-1,) for name in runtime.inputs)
        example = given or (small if is_marked and not runtime.fixed_because else shapes)
        if runtime.fixed_because:
            self._notes.append(f"the batch size is {runtime.batch_size}: {runtime.fixed_because}")
        self._settle_training(shapes, example)
        return super().example(inputs if given else self._blanks(example))

    def _shapes_of(self, inputs: Any) -> list[Shape]:
        if inputs is None or (isinstance(inputs, (tuple, list, Mapping)) and not inputs):
            return []
        args = inputs if isinstance(inputs, (tuple, list)) else (inputs,)
        try:
            bound = (
                self._bound((), inputs) if isinstance(inputs, Mapping) else self._bound(args, {})
            )
        except ArgumentError as error:
            raise PortError(str(error)) from None
        if not all(hasattr(x, "shape") for x in bound):
            raise ArgumentError("the inputs of a network must be Variables or arrays")
        return [tuple(x.shape) for x in bound]

    def _saved_shapes(self, given: list[Shape]) -> dict[str, Shape]:
        """Of all Variables. The file's list may have merged axes, which given inputs have apart."""
        runtime = self._runtime
        listed = [runtime.shape_of(name, runtime.batch_size) for name in runtime.inputs]
        choices = [listed, [*map(runtime.unmerged_shape, runtime.inputs)]]
        if given:
            own = [saved_batch_size.with_batch(runtime, given, runtime.batch_size), given]
            choices = [listed, *own] if [*map(len, given)] == [*map(len, listed)] else own
        errors = []
        for shapes in choices:
            try:
                return saved_batch_size.shapes_in(runtime, shapes, self._scope)
            except Exception as error:
                errors.append(error)
        raise PortError(
            f"{errors[-1]}\nThe network in this file cannot be built. {ADVICE}"
        ) from errors[-1]

    def _settle_training(self, saved: list[Shape], example: list[Shape]) -> None:
        runtime = self._runtime
        try:
            found = executors.training_network(self._proto, self._executor, runtime)
            if found is not None:
                self._training = self._fitted(found[0], saved, example)
                self._notes += found[1]
                self.modes = ("eval", "train")
        except PortError as error:
            self._lack("train", str(error))
            return
        if found is None and (name := runtime.frozen_function()):
            self._lack(
                "train",
                f"the file has no training network to say how its {name} trains. "
                "Gradients work in eval mode too",
            )
        elif found is None:
            self._notes.append("the file has no training network, so train() changes nothing")

    def _fitted(self, training: Network, saved: list[Shape], example: list[Shape]) -> Network:
        """It may have been saved with another batch size than the runtime network."""
        runtime = self._runtime
        listed = [training.shape_of(name, training.batch_size) for name in training.inputs]
        is_merged = [*map(len, listed)] != [*map(len, saved)]
        size = training.batch_size if is_merged else training.batch_of(listed)
        try:
            self._require_parameters(training)
            shapes = saved_batch_size.shapes_in(
                training, saved_batch_size.with_batch(runtime, saved, size), self._scope
            )
            training = saved_batch_size.freed(training, shapes, self._scope)
            found = saved_batch_size.shapes_in(training, example, self._scope)
            wanted = saved_batch_size.shapes_in(runtime, example, self._scope)
        except Exception as error:
            raise PortError(
                f"the training network {training.name!r} cannot be used: {error}"
            ) from error
        if [found[x] for x in training.outputs] != [wanted[x] for x in runtime.outputs]:
            raise PortError(f"the training network {training.name!r} gives other shapes")
        return training

    def _blanks(self, shapes: Sequence[Shape]) -> tuple[Tensor, ...]:
        if any(4 * math.prod(shape) > MEMORY_LIMIT for shape in shapes):
            raise FormatError(f"the inputs of {self.name} would not fit in memory: {shapes}")
        return tuple(map(nn.Variable, shapes))

    def _require_parameters(self, network: Network) -> None:
        for name in filter(network.parameters.__contains__, network.unfed()):
            if name not in self._scope:
                raise FormatError(f"its network reads the parameter {name!r}, which it lacks")
            if (shape := self._scope[name].shape) != network.shapes[name]:
                raise FormatError(
                    f"{name!r} has shape {shape}, and {network.shapes[name]} in its network"
                )

    def _settle_modes(self, call: Call, usual: Trace) -> list[Trace]:
        return [self._traced(replace(call, mode="train"))] if self._training else []

    def _offered(self) -> dict[Tensor, str]:
        return {x: name for name, x in self._scope.items()}

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = self._runtime.inputs
        given = dict(zip(names, args, strict=False))
        for name, x in kwargs.items():
            given[name if name in names else self._aliases.get(name, name)] = x
        if given.keys() != set(names) or len(given) != len(args) + len(kwargs):
            got = ", ".join([f"{len(args)} by position", *map(str, kwargs)])
            raise ArgumentError(f"the network takes {', '.join(names)}; got {got}")
        return [given[name] for name in names]

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        inputs = self._bound(args, kwargs)
        if mode == "train" and self._training is not None:
            outputs = self._training.connect(inputs, self._scope)
        else:
            outputs = executors.evaluated(self._runtime, self._executor, inputs, self._scope)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ArgumentError, Warning):
        raise
    except FormatError as error:
        raise FormatError(f"cannot read {path}: {error}") from None
    except Exception as error:
        detail = f"{type(error).__name__}: {str(error)[:200]}"
        raise FormatError(f"cannot read {path}: its network is damaged ({detail})") from error


def _parsed(members: Mapping[str, bytes]) -> Any:
    proto = nnabla_pb2.NNablaProtoBuf()
    for name, content in members.items():
        if name.endswith((".nntxt", ".prototxt")):
            text_format.Merge(content.decode("utf-8-sig"), proto)
    if not proto.network:
        raise FormatError("it holds parameters but no network; read them with tc.load_weights")
    return proto
