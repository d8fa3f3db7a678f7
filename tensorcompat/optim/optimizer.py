"""What the optimisers share: their settings, the checks of a step, and their state."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tensorcompat.autodiff.unused import unused_names
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.tensors import asarray, dtype_of, to_numpy
from tensorcompat.nn.runtime.plain_module import Member, members
from tensorcompat.nn.runtime.runner import are_alike
from tensorcompat.nn.runtime.weights import runner_of
from tensorcompat.optim.arithmetic import arithmetic_for
from tensorcompat.optim.settings import Check

_SETTINGS, _STATE, _STEP = "settings.", "state.", "step"
_ADVICE = {
    "zero_grad": "; it needs none, since step takes the gradients that tc.grad gives",
    "param_groups": "; for a schedule, set optimizer.lr, and for groups, make an optimiser each",
}


@dataclass
class WeightState:
    """What an optimiser knows of one weight. Each tensor has that weight's shape."""

    step: int = 0
    tensors: dict[str, Tensor] = field(default_factory=dict)


class Optimizer(ABC):
    """Each setting is an attribute, which may be changed between steps."""

    _checks: ClassVar[Mapping[str, Check]]
    # The tensors that a weight's state has after its first step, and those that it may have.
    _required: ClassVar[tuple[str, ...]] = ()
    _optional: ClassVar[tuple[str, ...]] = ()

    lr: float
    weight_decay: float
    maximize: bool

    def __init__(self, net: Any, **settings: Any) -> None:
        with checks.checks_of(type(self).__name__):
            self._hooks = runner_of(net).hosting
            if not any(member.is_trained for member in members(net)):
                raise ArgumentError("net must have a parameter that is trained; got none")
            vars(self).update(self._checked(settings))
        self._net = net
        self._arithmetic = arithmetic_for([member.tensor for member in members(net)])
        self._states: dict[str, WeightState] = {}

    @abstractmethod
    def _updated(self, weight: Tensor, gradient: Tensor, state: WeightState) -> Tensor:
        """The new weight. It may write into `weight` and `state`, but not into `gradient`."""

    def step(self, gradients: Mapping[str, Tensor | None]) -> None:
        """Updates the model's weights in place, each by the gradient under its name.

        A weight stays as it is, and so does its state, if its gradient is left out or None, or if
        the loss did not use it. A call that is refused changes nothing.
        """
        with checks.checks_of(f"{type(self).__name__}.step"):
            names = _names_of_weights(self._net)
            chosen = _checked_gradients(gradients, names)
            # All are computed before any weight changes, since a static graph would read those.
            found = self._hooks.computed(list(chosen.values()))
            weights = self._hooks.computed([names[name][0].tensor for name in chosen])
            states = [self._state_for(*each) for each in zip(chosen, weights, strict=True)]
            for name, weight, gradient, state in zip(chosen, weights, found, states, strict=True):
                state.step += 1
                self._states[name] = state
                if (new := self._updated(weight, gradient, state)) is weight:
                    continue  # It was computed in place.
                written = self._hooks.overwrite(names[name][0].tensor, new)
                for member in names[name]:
                    member.table[member.key] = written

    def state_dict(self) -> dict[str, Array]:
        """Copies of the settings and of each weight's state, which `tc.save_weights` takes."""
        found = {_SETTINGS + name: np.array(value) for name, value in self._settings().items()}
        for name, state in self._states.items():
            entries = {_STEP: np.array(state.step, "int64"), **to_numpy(state.tensors)}
            found |= {f"{_STATE}{name}.{key}": array for key, array in entries.items()}
        return found

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes the settings and state that `state_dict` gave, on this backend or another.

        If any entry is missing, unexpected or unfit, one error lists them all, and nothing changes.
        """
        with checks.checks_of(f"{type(self).__name__}.load_state_dict"):
            if not isinstance(state, Mapping):
                raise ArgumentError(f"state must be a dict; got {type(state).__name__}")
            names = _names_of_weights(self._net)
            own = {name: tied[0].tensor for name, tied in names.items() if tied[0].name == name}
            shapes = {_SETTINGS + name: np.shape(x) for name, x in self._settings().items()}
            required = list(shapes)
            started = []
            for name, weight in own.items():
                prefix = f"{_STATE}{name}."
                entries = {prefix + key: tuple(weight.shape) for key in self._tensor_keys()}
                entries[prefix + _STEP] = ()
                if any(key in state for key in entries):
                    started.append(name)
                    shapes |= entries
                    required += [prefix + key for key in (_STEP, *self._required)]
            arrays = _checked_entries(state, shapes, required)
            settings = self._checked(
                {key: arrays[_SETTINGS + key].tolist() for key in self._checks}
            )
            self._states = {name: self._loaded(name, own[name], arrays) for name in started}
            vars(self).update(settings)

    def _tensor_keys(self) -> tuple[str, ...]:
        return (*self._required, *self._optional)

    def _loaded(self, name: str, parameter: Tensor, arrays: Mapping[str, Array]) -> WeightState:
        prefix, (weight,) = f"{_STATE}{name}.", self._hooks.computed([parameter])
        step = checks.integer(arrays[prefix + _STEP].item(), repr(prefix + _STEP), minimum=0)
        keys = [key for key in self._tensor_keys() if prefix + key in arrays]
        return WeightState(step, {key: _beside(weight, arrays[prefix + key]) for key in keys})

    def _state_for(self, name: str, weight: Tensor) -> WeightState:
        """The model may have been converted, moved or given a new layer since the last step."""
        state = self._states.get(name) or WeightState()
        kept = next(iter(state.tensors.values()), None)
        if kept is None or are_alike(weight, kept):
            return state
        if kept.shape != weight.shape:
            raise ArgumentError(
                f"{name!r} had shape {tuple(kept.shape)} in earlier steps, and now has "
                f"{tuple(weight.shape)}; make a new optimiser"
            )
        state.tensors = {key: _beside(weight, x) for key, x in state.tensors.items()}
        return state

    def _settings(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._checks}

    def _checked(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: check(settings[name], name) for name, check in self._checks.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._checks:
            with checks.checks_of(type(self).__name__):
                vars(self).update(self._checked({**self._settings(), name: value}))
        elif name.startswith("_"):
            object.__setattr__(self, name, value)
        else:  # A schedule that set a misspelt name would have no effect.
            listed = ", ".join(self._checks)
            raise AttributeError(f"{type(self).__name__} has no setting {name!r}; it has {listed}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            advice = _ADVICE.get(name, "")
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}")

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value}" for name, value in self._settings().items())
        return f"{type(self).__name__}({listed})"


def _beside(weight: Tensor, values: Tensor) -> Tensor:
    return asarray(values, dtype=dtype_of(weight), like=weight)


def _names_of_weights(net: Any) -> dict[str, list[Member]]:
    """For each name of a parameter, that parameter under all of its names."""
    tied: dict[int, list[Member]] = {}
    found = {}
    for member in members(net):
        if not member.is_buffer:
            found[member.name] = tied.setdefault(id(member.tensor), [])
            found[member.name].append(member)
    return found


def _checked_gradients(gradients: Any, names: Mapping[str, list[Member]]) -> dict[str, Tensor]:
    """Those that call for an update, each under the first name of its weight."""
    if not isinstance(gradients, Mapping):
        raise ArgumentError(f"gradients must be a dict by name; got {type(gradients).__name__}")
    unused = unused_names(gradients)
    if unused and len(unused) == len(gradients):
        raise ArgumentError(
            "the loss used none of the weights that it was given; in it, run the model with "
            "tc.nn.call(net, weights, ...)"
        )
    chosen: dict[str, Tensor] = {}
    for name, gradient in gradients.items():
        if name not in names:
            raise ArgumentError(f"gradients must have the names of parameters; got {name!r}")
        if gradient is None or name in unused:
            continue
        first = names[name][0]
        if not first.is_trained:
            raise ArgumentError(f"{name!r} is frozen, so it takes no gradient")
        if first.name in chosen:
            raise ArgumentError(f"tied weights must have one gradient; got another for {name!r}")
        if not are_alike(first.tensor, gradient):
            label = f"the gradient of {name!r}"
            checks.floats(**{"the weight": first.tensor, label: gradient})
            checks.shape_of(gradient, label, tuple(first.tensor.shape))
        chosen[first.name] = gradient
    return chosen


def _checked_entries(
    state: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], required: list[str]
) -> dict[str, Array]:
    problems = [f"{key!r} is missing" for key in required if key not in state]
    arrays = {}
    for key, value in state.items():
        if key not in shapes:
            problems.append(f"{key!r} is unexpected")
        elif find_backend(value) is None:
            problems.append(f"{key!r} must be a tensor; got {type(value).__name__}")
        elif tuple(value.shape) != shapes[key]:
            problems.append(f"{key!r} must have shape {shapes[key]}; got {tuple(value.shape)}")
        else:
            arrays[key] = to_numpy(value)
    if problems:
        raise ArgumentError("\n  ".join(["the state does not fit the optimiser:", *problems]))
    return arrays
