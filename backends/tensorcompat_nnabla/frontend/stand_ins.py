"""What runs in place of a function when the original is measured.

Each stand-in but the FFT's is made of nnabla's own functions. It draws the given numbers, checks
what nnabla does not, or does what nnabla refuses to do on a CPU or in a backward pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import nnabla as nn
import nnabla.function
import nnabla.functions as F
import numpy as np

from tensorcompat.extend import Array, Tensor, trees
from tensorcompat.porting.frontend import Draws, order_after_moving
from tensorcompat_nnabla import guards, tensors
from tensorcompat_nnabla.frontend.cpu_fft import CpuFFT
from tensorcompat_nnabla.frontend.crash_guards import index_limit
from tensorcompat_nnabla.frontend.defects import DEFECTS
from tensorcompat_nnabla.frontend.given_augmentations import AUGMENTATIONS
from tensorcompat_nnabla.frontend.sizing_inputs import SIZING, evaluated_first
from tensorcompat_nnabla.frontend.table import kind_of
from tensorcompat_nnabla.frontend.translations import TRANSLATIONS

# A negative label marks a sample to leave out.
_LOSSES = ("SoftmaxCrossEntropy", "CategoricalCrossEntropy")


class StandIns:
    def __init__(self, draws: Draws, defects: set[str] | None = None) -> None:
        """With `defects`, they avoid nnabla's known ones, and describe each there."""
        self._draws, self._defects = draws, defects

    def __call__(
        self, name: str, arguments: dict[str, Any], inputs: Sequence[Tensor], n_outputs: int
    ) -> Any:
        if name not in TRANSLATIONS:
            return None
        if (drawn := self._drawn(name, inputs, **arguments)) is not None:
            return drawn
        inputs = _shielded(name, arguments, inputs)
        if self._defects is not None and n_outputs in (-1, 1) and _centres(name, arguments):
            self._defects.add(f"nnabla's {name} {DEFECTS[name]}")
            return _centred(name, arguments, inputs)
        if name in SIZING:
            function = getattr(nnabla.function, name)(nn.get_current_context(), **arguments)
            return evaluated_first(function, name, inputs, n_outputs)
        if name in ("RNN", "GRU", "LSTM"):
            # On a CPU, this changes nothing but that a backward pass is allowed.
            arguments = {**arguments, "training": True, "dropout": 0.0}
        if name == "SpectralNorm" and arguments["test"]:
            # Its backward pass would read a copy of u that is made only in training.
            inputs = [inputs[0], F.identity(inputs[1]).apply(persistent=True)]
            arguments = {**arguments, "test": False}
        if name in ("FFT", "IFFT") and nn.get_current_context().backend[0].startswith("cpu"):
            return CpuFFT(inverse=name == "IFFT", **arguments)(*inputs)
        if name in ("BatchInv", "BatchCholesky"):
            return _within_domain(name, arguments, inputs[0])
        if arguments.get("channel_last"):
            return _with_channels_first(name, arguments, inputs, n_outputs)
        return _native(name, arguments, inputs, n_outputs)

    def _drawn(self, name: str, inputs: Sequence[Tensor], /, **given: Any) -> Tensor:
        if name in AUGMENTATIONS:
            return AUGMENTATIONS[name](self._draws, *inputs, **given)
        if name == "Dropout":
            kept = self._draws.kept(inputs[0].shape, given["p"])
            return F.mul2(inputs[0], _variable(kept / (1 - given["p"])))
        if name == "Randn":
            return _variable(self._draws.normal(given["shape"]) * given["sigma"] + given["mu"])
        if name == "Rand":
            spread = self._draws.uniform(given["shape"]) * np.float32(given["high"] - given["low"])
            return _variable(spread + given["low"])
        if name == "Randint":
            randint = self._draws.substitutes()["randint"]
            return _variable(randint(given["low"], given["high"], given["shape"]))
        if name == "RandBinomial":
            trials = self._draws.uniform((given["n"], *given["shape"]))
            return _variable((trials < np.float32(given["p"])).sum(0))
        if name == "RandomChoice":
            return self._chosen(*inputs, shape=given["shape"] or [1], replace=given["replace"])
        return None

    def _chosen(self, x: Tensor, w: Tensor, *, shape: Sequence[int], replace: bool) -> Tensor:
        """nnabla's own choice, among weights that leave it only the given draw."""
        count, size = math.prod(shape), x.shape[-1]
        x_rows, w_rows = (F.reshape(y, (-1, 1, size), inplace=False) for y in (x, w))
        weights = F.reshape(w, (-1, size), inplace=False)
        places = self._draws.substitutes()["multinomial"](weights, count, replace)
        hot = F.one_hot(F.reshape(places, (*places.shape, 1), inplace=False), (size,))
        options = (
            F.broadcast(x_rows, hot.shape),
            F.broadcast(w_rows, hot.shape) * hot.apply(need_grad=False),
        )
        chosen = _native("RandomChoice", {"shape": [1], "replace": True, "seed": 0}, options, 1)
        return F.reshape(chosen, (*x.shape[:-1], *shape), inplace=False)


def _variable(array: Array) -> Tensor:
    return nn.Variable.from_numpy_array(np.asarray(array, np.float32))


def _native(name: str, arguments: dict[str, Any], inputs: Sequence[Tensor], n_outputs: int) -> Any:
    function = getattr(nnabla.function, name)(nn.get_current_context(), **arguments)
    return function(*inputs, n_outputs=n_outputs, auto_forward=nn.get_auto_forward())


def _centres(name: str, arguments: dict[str, Any]) -> bool:
    is_training = name == "BatchNormalization" and arguments["batch_stat"]
    return is_training or name in ("InstanceNormalization", "LayerNormalization")


def _centred(name: str, arguments: dict[str, Any], inputs: Sequence[Tensor]) -> Tensor:
    """The norm of `x` less its mean is the same, and nothing cancels in its variance."""
    x, *rest = inputs
    kept = trees.leaves([arguments.get(key, []) for key in ("axes", "batch_axis", "channel_axis")])
    axes = sorted(set(range(x.ndim)) - {axis % x.ndim for axis in kept})
    centred = x - F.mean(x, axes, keepdims=True).apply(need_grad=False)
    if name != "BatchNormalization":
        return _native(name, arguments, [centred, *rest], 1)
    # One call moves the running mean, and the other the variance.
    *affine, mean, variance = rest
    unused = [_variable(np.ones(mean.shape)) for _ in range(2)]
    moving = _native(name, arguments, [x, *affine, mean, unused[0]], 1).apply(need_grad=False)
    out = _native(name, arguments, [centred, *affine, unused[1], variance], 1)
    return F.where(_variable(np.ones(x.shape)), out, moving)


def _within_domain(name: str, arguments: dict[str, Any], x: Tensor) -> Tensor:
    """nnabla gives numbers for a singular or indefinite matrix, where a port raises."""
    out = _native(name, arguments, [x], 1)
    if name == "BatchInv":
        # A guard fails on the NaN that 0 makes of an infinity.
        return out + guards.guarded(out * 0, 0, 1, "each matrix must be invertible")
    squares = F.sum(out**2, 1 if arguments["upper"] else 2)
    percent_off = 100 * F.abs(squares / F.matrix_diag_part(x) - 1)
    checked = guards.guarded(percent_off, 0, 1, "each matrix must be positive definite")
    return out + F.matrix_diag(checked * 0)


def _shielded(name: str, arguments: dict[str, Any], inputs: Sequence[Tensor]) -> list[Tensor]:
    """A backward pass raises if it is asked for the gradient of an index or a comparison."""
    shielded = [
        F.identity(x).apply(need_grad=False)
        if x.need_grad and not _has_gradient(name, arguments, position)
        else x
        for position, x in enumerate(inputs)
    ]
    if name == "DeformableConvolution" and any(x.need_grad for x in inputs):
        # Its backward pass is wrong, or ends the process, unless every input needs a gradient.
        shielded = [x + _variable(np.zeros(x.shape)).apply(need_grad=True) for x in inputs]
    if name == "RoiAlign":
        sample = guards.guarded(shielded[1][:, :1], 0, inputs[0].shape[0], "")
        shielded[1] = F.concatenate(sample, shielded[1][:, 1:], axis=1)
    limit = index_limit(name, arguments, [x.shape for x in inputs])
    if limit is not None and name != "OneHot":  # That one makes zeros of a bad index.
        position, count = limit
        lowest = -tensors.EXACT_LIMIT if name in _LOSSES else 0
        shielded[position] = guards.guarded(shielded[position], lowest, count, "")
    return shielded


def _has_gradient(name: str, arguments: dict[str, Any], position: int) -> bool:
    if arguments.get("only_index") or (arguments.get("mode") == "nearest" and position == 1):
        return False
    return kind_of(name, position).has_gradient


def _with_channels_first(
    name: str, arguments: dict[str, Any], inputs: Sequence[Tensor], n_outputs: int
) -> Any:
    is_convolution, ndim = "base_axis" in arguments, inputs[0].ndim
    rank = len(arguments.get("kernel") or arguments.get("output_size") or range(ndim - 2))
    axis = arguments["base_axis"] % ndim if is_convolution else ndim - rank - 1

    def moved(y: Tensor, source: int, target: int) -> Tensor:
        order = order_after_moving(y.ndim, [source], [target])
        if y.size == y.shape[source]:  # This shares memory, so running statistics do move.
            return F.reshape(y, [y.shape[at] for at in order])
        return F.transpose(y, order)

    inputs = [
        moved(y, -1, 1 if position == 1 else axis) if is_convolution or not position else y
        for position, y in enumerate(inputs)
    ]
    result = _native(name, {**arguments, "channel_last": False}, inputs, n_outputs)
    return trees.map_leaves(lambda y: moved(y, axis, -1), result)
