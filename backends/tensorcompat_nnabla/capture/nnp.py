"""An .nnp file as a Source. nnabla never opens it: it is given what the checked readers found."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nnabla as nn
import nnabla.functions as F
import numpy as np
from google.protobuf import text_format  # type: ignore[import-untyped]
from nnabla.utils import nnabla_pb2

from tensorcompat.extend import MEMORY_LIMIT, ArgumentError, Shape, Tensor
from tensorcompat.porting.frontend import (
    FormatError,
    PortError,
    UntranslatableError,
    read_checkpoint,
    read_members,
)
from tensorcompat_nnabla.capture.base_axes import ADVICE
from tensorcompat_nnabla.capture.networks import Network
from tensorcompat_nnabla.capture.sources import FunctionSource
from tensorcompat_nnabla.capture.twins import training_twin

# A file's batch size is often that of training, which would make every check slow.
_LARGEST_EXAMPLE = 2


class NnpSource(FunctionSource):
    """Eval mode is the network of the runtime executor, and train mode its training twin."""

    def __init__(self, path: str | os.PathLike[str], executor: str | None = None) -> None:
        path = Path(os.fsdecode(path)).expanduser()
        members, checkpoint = read_members(path), read_checkpoint(path)
        self._remarks: list[str] = []
        try:
            self._read(members, executor)
            parameters = self._parameters(checkpoint.weights, checkpoint.need_grad)
        except ArgumentError:
            raise
        except FormatError as error:
            raise FormatError(f"cannot read {path}: {error}") from None
        except Exception as error:
            detail = f"{type(error).__name__}: {str(error)[:200]}"
            raise FormatError(f"cannot read {path}: its network is damaged ({detail})") from error
        super().__init__(parameters)
        self._scope, self.name, self._notes = parameters, path.stem, self._remarks
        self.positional, self.modes = tuple(self._runtime.inputs), tuple(self._networks)

    def example(self, inputs: Any) -> Any:
        if inputs is not None and not (isinstance(inputs, (tuple, list, Mapping)) and not inputs):
            return super().example(inputs)
        runtime = self._runtime
        # The state of an RNN, for one, has the file's batch size even where the input has any.
        for size in (min(runtime.batch_size, _LARGEST_EXAMPLE), runtime.batch_size):
            with suppress(PortError):
                return super().example(
                    self._blanks([runtime.shape_of(x, size) for x in runtime.inputs])
                )
        try:
            return super().example(self._blanks([*map(runtime.unmerged_shape, runtime.inputs)]))
        except UntranslatableError:
            raise
        except PortError as error:
            raise PortError(
                f"{error}\nThe network in this file cannot be built. {ADVICE}"
            ) from error

    def _blanks(self, shapes: Sequence[Shape]) -> tuple[Tensor, ...]:
        if any(4 * math.prod(shape) > MEMORY_LIMIT for shape in shapes):
            raise FormatError(f"the inputs of {self.name} would not fit in memory: {shapes}")
        return tuple(map(nn.Variable, shapes))

    def _read(self, members: Mapping[str, bytes], wanted: str | None) -> None:
        proto = nnabla_pb2.NNablaProtoBuf()
        for name, content in members.items():
            if name.endswith((".nntxt", ".prototxt")):
                text_format.Merge(content.decode("utf-8-sig"), proto)
        if not proto.network:
            raise FormatError("it holds parameters but no network; read them with tc.load_weights")
        networks = {network.name: network for network in proto.network}
        executor = _chosen(proto.executor, wanted)
        name = executor.network_name if executor else min(proto.network, key=_is_not_runtime).name
        self._runtime = runtime = Network.of(networks.pop(name))
        self._aliases: dict[str, str] = {}
        self._generators: dict[str, Any] = {}
        if executor is not None:
            self._follow(executor)
        runtime.prune()
        self._networks = {"eval": runtime}
        # A validation network would match too, and change nothing.
        trained = [optimizer.network_name for optimizer in proto.optimizer]
        for name in sorted(networks, key=lambda name: name not in trained):
            if (twin := _twin(runtime, networks[name])) is not None and twin != runtime:
                self._networks["train"] = twin
                break

    def _follow(self, executor: Any) -> None:
        runtime = self._runtime
        self._aliases = {data.data_name: data.variable_name for data in executor.data_variable}
        self._generators = {item.variable_name: item for item in executor.generator_variable}
        inputs = [data.variable_name for data in executor.data_variable]
        outputs = [output.variable_name for output in executor.output_variable]
        runtime.inputs = inputs or [name for name in runtime.inputs if name not in self._generators]
        runtime.outputs = outputs or runtime.outputs
        if unknown := {*runtime.inputs, *runtime.outputs} - runtime.shapes.keys():
            raise FormatError(f"its executor names {min(unknown)!r}, which its network lacks")
        if executor.num_evaluations > 1:
            self._remarks.append(
                f"the executor asks for {executor.num_evaluations} evaluations; a call makes one"
            )

    def _parameters(
        self, arrays: Mapping[str, Any], need_grad: Mapping[str, bool]
    ) -> dict[str, Tensor]:
        runtime = self._runtime
        for name in runtime.unfed():
            if name in runtime.parameters and name not in arrays:
                raise FormatError(f"its network reads the parameter {name!r}, which it lacks")
            if name in runtime.parameters and arrays[name].shape != runtime.shapes[name]:
                raise FormatError(
                    f"{name!r} has shape {arrays[name].shape}, and {runtime.shapes[name]} in its "
                    "network"
                )
            if name not in runtime.parameters and _is_zeros(self._generators.get(name)):
                remark = (
                    f"the file has no values for {name!r}, so it is zeros, as in nnabla. A "
                    "constant is saved only if it is a parameter"
                )
                self._remarks.append(remark)
                if name not in self._generators:  # No one asked for zeros: the values were lost.
                    warnings.warn(remark, stacklevel=2)
        return {
            name: nn.Variable.from_numpy_array(
                array.astype(np.float32), need_grad=need_grad.get(name, True)
            )
            for name, array in arrays.items()
        }

    def _call(self, mode: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        network = self._networks.get(mode, self._runtime)
        given = dict(zip(network.inputs, args, strict=False))
        for name, x in kwargs.items():
            given[name if name in network.inputs else self._aliases.get(name, name)] = x
        if given.keys() != set(network.inputs) or len(given) != len(args) + len(kwargs):
            got = ", ".join([f"{len(args)} by position", *kwargs])
            raise ArgumentError(f"the network takes {', '.join(network.inputs)}; got {got}")
        batched = [x for name, x in given.items() if network.shapes[name][:1] == (-1,) and x.ndim]
        size = batched[0].shape[0] if batched else network.batch_size
        for name in network.unfed():
            if name in network.parameters:
                given[name] = self._scope[name]
            else:
                given[name] = _generated(self._generators.get(name), network.shape_of(name, size))
        outputs = network.connect(given, size)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _chosen(executors: Sequence[Any], wanted: str | None) -> Any:
    by_name = {executor.name: executor for executor in executors}
    if wanted is not None:
        if wanted not in list(by_name):
            names = ", ".join(map(repr, by_name)) or "it has none"
            raise ArgumentError(f"executor must be one of the file's ({names}); got {wanted!r}")
        return by_name[wanted]
    chosen = min(executors, key=_is_not_runtime, default=None)
    if chosen and (others := [repr(name) for name in by_name if name != chosen.name]):
        warnings.warn(
            f"the file's executor {chosen.name!r} is ported, and not {', '.join(others)}. "
            "Pick one with executor=NAME, or with --executor NAME",
            stacklevel=2,
        )
    return chosen


def _is_not_runtime(item: Any) -> bool:
    return "runtime" not in item.name.lower()


def _twin(runtime: Network, proto: Any) -> Network | None:
    try:
        training = Network.of(proto)
        training.prune()
    except Exception:  # It may need what this machine lacks, such as a communicator.
        return None
    return training_twin(runtime, training)


def _is_zeros(generator: Any) -> bool:
    return generator is None or generator.multiplier == 0


def _generated(generator: Any, shape: Shape) -> Tensor:
    if _is_zeros(generator):
        return F.constant(0, shape)
    scale = generator.multiplier
    if generator.type == "Normal":
        return F.randn(0, scale, shape)
    if generator.type == "Uniform":
        return F.rand(-scale, scale, shape)
    if generator.type == "Range":
        counted = np.broadcast_to(np.arange(shape[-1], dtype=np.float32), shape)
        return nn.Variable.from_numpy_array(counted) * scale
    if generator.type != "Constant":
        raise ArgumentError(f"nnabla has no generator of type {generator.type!r}")
    return F.constant(scale, shape)
