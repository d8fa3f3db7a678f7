"""What a file says about its networks: which one to run and how, and which one trains it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import nnabla.functions as F
from nnabla.utils import nnabla_pb2

from tensorcompat.extend import ArgumentError, Tensor
from tensorcompat.porting.frontend import FormatError, PortError
from tensorcompat_nnabla.frontend import buffer_values, match_train_network
from tensorcompat_nnabla.frontend.networks import MOST_FUNCTIONS, Network

# A root has no slope at 0.
_LEAST_VARIANCE = 1e-30


def chosen(proto: Any, wanted: str | None) -> Any:
    """The executor to port. In a file that has none, each network counts as one."""
    executors = list(proto.executor) or [
        nnabla_pb2.Executor(name=network.name, network_name=network.name)
        for network in proto.network
    ]
    names = [executor.name for executor in executors]
    if wanted is not None:
        if wanted not in names:
            listed = ", ".join(map(repr, names))
            raise ArgumentError(f"executor must be one of the file's: {listed}; got {wanted!r}")
        return executors[names.index(wanted)]
    first = min(executors, key=lambda x: ("runtime" not in x.name.lower(), _says_train(x.name)))
    left_out = [x for x in names if x != first.name and (proto.executor or not _says_train(x))]
    if others := [*map(repr, left_out)]:
        warnings.warn(
            f"the file's executor {first.name!r} is ported, and not {', '.join(others)}. "
            "Pick one with executor=NAME, or with --executor NAME",
            stacklevel=2,
        )
    return first


def _says_train(name: str) -> bool:
    return "train" in name.lower()


def runtime_network(proto: Any, executor: Any) -> tuple[Network, list[str]]:
    """The executor's network, and remarks on it."""
    network = Network.of({x.name: x for x in proto.network}[executor.network_name])
    network.outputs = [x.variable_name for x in executor.output_variable] or network.outputs
    if not network.outputs:
        raise FormatError(f"its network {network.name!r} has no outputs")
    remarks = _feed(network, executor)
    if executor.data_variable and (lost := network.inputs[len(executor.data_variable) :]):
        warnings.warn(
            f"the file has no values for {', '.join(map(repr, lost))}, so the caller must pass "
            "them, after the other inputs. nnabla saves a constant only if it is a parameter",
            stacklevel=2,
        )
    return network, remarks


def _feed(network: Network, user: Any) -> list[str]:
    """`user` is an executor or an optimizer. What it leaves without values becomes an input."""
    network.inputs = [x.variable_name for x in user.data_variable]
    if unknown := {*network.inputs, *network.outputs} - network.shapes.keys():
        raise FormatError(f"{user.name!r} names {min(unknown)!r}, which its network lacks")
    network.prune()
    remarks = buffer_values.fill(network, user.generator_variable)
    unfed = set(network.unfed()) - network.parameters - network.constants.keys()
    network.inputs += [name for name in network.shapes if name in unfed]
    return remarks


def training_network(
    proto: Any, executor: Any, runtime: Network
) -> tuple[Network, list[str]] | None:
    """The train mode of `runtime`, and remarks on it. None if the file has no training network."""
    networks = {x.name: x for x in proto.network}
    parameters = _parameters_of(networks[runtime.name])
    related = [x for x in networks if not parameters or parameters & _parameters_of(networks[x])]

    def updated(optimizer: Any) -> int:
        rates = {x.variable_name: x.learning_rate_multiplier for x in optimizer.parameter_variable}
        return sum(bool(rates.get(name)) for name in parameters)

    # A GAN's generator is in the networks of both optimizers.
    optimizers = sorted(proto.optimizer, key=updated, reverse=True)
    others = [name for name in related if name != runtime.name]
    named = sorted(others, key=lambda name: not _says_train(name))
    executed = {x.network_name for x in (*proto.executor, *proto.monitor)}
    optimizers += [
        nnabla_pb2.Optimizer(network_name=name)
        for name in named
        if _says_train(name) or name not in executed
    ]
    for optimizer in (x for x in optimizers if x.network_name in related):
        name = optimizer.network_name
        if name == runtime.name:
            return runtime, []
        try:
            training = Network.of(networks[name])
            # Another one that nothing names may be for validation.
            if optimizer.name or _says_train(name) or match_train_network.is_for_training(training):
                return _twin(runtime, executor, training, optimizer)
        except Exception as error:  # It may need what this machine lacks, such as a communicator.
            raise PortError(f"the training network {name!r} cannot be used: {error}") from error
    return None


def _parameters_of(network: Any) -> set[str]:
    return {variable.name for variable in network.variable if variable.type == "Parameter"}


def _twin(
    runtime: Network, executor: Any, training: Network, optimizer: Any
) -> tuple[Network, list[str]]:
    remarks = _feed(training, optimizer)
    by_data = {x.data_name: x.variable_name for x in optimizer.data_variable}
    fed = {
        x.variable_name: by_data[x.data_name]
        for x in executor.data_variable
        if x.data_name in by_data and x.variable_name not in training.shapes
    }
    losses = [x.variable_name for x in optimizer.loss_variable]
    losses += [x for x in training.outputs if "loss" in x.lower() and x not in runtime.outputs]
    twin, more = match_train_network.training_twin(runtime, training, fed, losses)
    return twin, remarks + more


def evaluated(
    network: Network, executor: Any, inputs: Sequence[Tensor], parameters: Mapping[str, Tensor]
) -> list[Tensor]:
    """An executor may run its network several times, for the mean or spread of random results."""
    kind, count = executor.repeat_evaluation_type, max(executor.num_evaluations, 1)
    if kind != "std" and (count == 1 or not match_train_network.is_for_training(network)):
        return network.connect(inputs, parameters)
    if count * len(network.layers) > MOST_FUNCTIONS:
        raise PortError(f"{count} evaluations take more than {MOST_FUNCTIONS:,} functions")
    # Generators draw once for all evaluations.
    values = dict(network.values(inputs, parameters))
    drawn = [x.variable_name for x in executor.generator_variable if x.variable_name in values]
    again = replace(network, inputs=[*network.inputs, *drawn])
    again.prune()
    runs = [again.connect([*inputs, *map(values.get, drawn)], parameters) for _ in range(count)]
    return [_combined(results, kind) for results in zip(*runs, strict=True)]


def _combined(results: Sequence[Tensor], kind: str) -> Tensor:
    if kind == "last":
        return results[-1]
    stacked = F.stack(*results)
    if kind != "std":
        return F.mean(stacked, 0)
    variance = F.mean((stacked - F.mean(stacked, 0, keepdims=True)) ** 2, 0)
    return F.maximum_scalar(variance, _LEAST_VARIANCE) ** 0.5
