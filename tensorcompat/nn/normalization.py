"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tensorcompat import ops
from tensorcompat.autodiff.transforms import is_replaying
from tensorcompat.core import checks
from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.dispatch import backend_for
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.module import Module
from tensorcompat.nn.runtime.backend_hooks import hooks_for
from tensorcompat.nn.state import Factory, checks_of


class _Norm(Module):
    def _set_affine(
        self, make: Factory, shape: Shape, affine: bool, bias: bool, eps: float
    ) -> None:
        self.eps = float(checks.number(eps, "eps", minimum=0))
        self.weight = make.full(*shape, value=1) if affine else None
        self.bias = make.full(*shape, value=0) if checks.flag(bias, "bias") and affine else None


class LayerNorm(_Norm):
    """`tc.layer_norm` with its scale and shift."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            self.normalized_shape = checks.integers(normalized_shape, "normalized_shape", minimum=0)
            self.elementwise_affine = affine = checks.flag(elementwise_affine, "elementwise_affine")
            self._set_affine(Factory(device, dtype), self.normalized_shape, affine, bias, eps)

    def forward(self, x: Tensor) -> Tensor:
        return ops.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`tc.rms_norm` with its scale."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            make = Factory(device, dtype)
            self.normalized_shape = checks.integers(normalized_shape, "normalized_shape", minimum=0)
            self.eps = None if eps is None else float(checks.number(eps, "eps", minimum=0))
            self.elementwise_affine = affine = checks.flag(elementwise_affine, "elementwise_affine")
            self.weight = make.full(*self.normalized_shape, value=1) if affine else None

    def forward(self, x: Tensor) -> Tensor:
        return ops.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """`tc.group_norm` with its scale and shift."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        with checks_of(self):
            self.num_groups = checks.integer(num_groups, "num_groups", minimum=1)
            self.num_channels = checks.integer(num_channels, "num_channels", minimum=0)
            if num_channels % num_groups:
                raise ArgumentError(
                    f"num_groups must divide the {num_channels} channels; got {num_groups}"
                )
            self.affine = checks.flag(affine, "affine")
            self._set_affine(Factory(device, dtype), (self.num_channels,), affine, bias, eps)

    def forward(self, x: Tensor) -> Tensor:
        return ops.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _ChannelNorm(_Norm):
    """The arguments and the state that batch norm and instance norm share."""

    _ranks: Shape

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        with checks_of(self):
            make = Factory(device, dtype)
            self.num_features = channels = checks.integer(num_features, "num_features", minimum=1)
            self.momentum = None if momentum is None else float(checks.number(momentum, "momentum"))
            self.affine = checks.flag(affine, "affine")
            self._set_affine(make, (channels,), affine, bias, eps)
            self.track_running_stats = kept = checks.flag(
                track_running_stats, "track_running_stats"
            )
            self.running_mean = make.buffer(channels, value=0) if kept else None
            self.running_var = make.buffer(channels, value=1) if kept else None
            self.num_batches_tracked = make.buffer(value=0, dtype="int64") if kept else None


class _BatchNorm(_ChannelNorm):
    def forward(self, x: Tensor) -> Tensor:
        checks.tensor(x)
        if len(x.shape) not in self._ranks or x.shape[1] != self.num_features:
            raise ArgumentError(
                f"{type(self).__name__}: input must have {' or '.join(map(str, self._ranks))} "
                f"axes, with {self.num_features} channels on axis 1; got shape {tuple(x.shape)}"
            )
        weight, bias, eps = self.weight, self.bias, self.eps
        if not self.training and self.running_mean is not None:
            return ops.batch_norm(x, self.running_mean, self.running_var, weight, bias, eps=eps)
        if self.training and self.track_running_stats and not is_replaying():
            if weight is None:
                x = track_statistics(self, x, self.momentum, carrier=x)
            else:
                weight = track_statistics(self, x, self.momentum, carrier=weight)
        return ops.batch_norm(x, None, None, weight, bias, training=True, eps=eps)


def track_statistics(layer: Module, x: Tensor, momentum: float | None, carrier: Tensor) -> Tensor:
    """Moves the layer's running statistics towards those of `x`. See `Binding.track`."""
    binding = layer._binding
    assert binding is not None
    mean, variance, batches = (binding.cells[name].stored for name in _STATISTICS)
    checks.floats(input=x, running_mean=mean)
    count = x.shape[0] * math.prod(x.shape[2:])
    if count == 1:  # batch_norm is about to refuse it.
        return carrier
    batches = ops.add(batches, 1)
    if count == 0:
        return binding.track({"num_batches_tracked": batches}, (), carrier)
    share = ops.div(1.0, ops.astype(batches, checks.tensor(mean))) if momentum is None else momentum
    moved = (binding.runner.hosting.statistics or running_statistics)(x, mean, variance, share)
    values = dict(zip(_STATISTICS, (*moved, batches), strict=True))
    # An earlier use of this layer may lead to `x`, and must write before the buffers are read.
    return binding.track(values, [ops.stop_gradient(x)], carrier)


_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def running_statistics(
    x: Tensor, mean: Tensor, variance: Tensor, /, momentum: float | Tensor, unbiased: bool = True
) -> tuple[Tensor, Tensor]:
    """Batch norm's `mean` and `variance`, moved towards those of axis 1 of `x`, in their shapes."""
    x, dims = ops.astype(x, checks.tensor(mean)), (0, *range(2, len(x.shape)))
    backend = backend_for(x)
    moments = None if backend.is_compiling() else hooks_for(backend).moments(x)
    if moments is None:
        x = ops.stop_gradient(x)
        moments = ops.mean(x, dims), ops.var(x, dims, correction=0)
    found_mean, found_variance = moments
    count = x.shape[0] * math.prod(x.shape[2:])
    if unbiased and count > 1:
        found_variance = ops.mul(found_variance, count / (count - 1))
    keep = 1 - momentum if isinstance(momentum, (int, float)) else ops.sub(1.0, momentum)

    def moved(old: Tensor, found: Tensor) -> Tensor:
        return ops.add(ops.mul(old, keep), ops.mul(ops.reshape(found, tuple(old.shape)), momentum))

    return moved(mean, found_mean), moved(variance, found_variance)


class BatchNorm1d(_BatchNorm):
    """`tc.batch_norm` on (batch, channels[, length]), with running statistics for eval mode."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`tc.batch_norm` on (batch, channels, height, width), with running statistics."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """`tc.batch_norm` on (batch, channels, depth, height, width), with running statistics."""

    _ranks = (5,)


class _InstanceNorm(_ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, x: Tensor) -> Tensor:
        checks.tensor(x)
        unbatched, batched = self._ranks
        # As in PyTorch, a layer without weights or statistics takes any number of channels.
        is_sized = self.affine or self.track_running_stats
        if len(x.shape) not in self._ranks or (
            is_sized and x.shape[-unbatched] != self.num_features
        ):
            raise ArgumentError(
                f"{type(self).__name__}: input must have {batched} axes, or {unbatched} without a "
                f"batch, and {self.num_features} channels; got shape {tuple(x.shape)}"
            )
        if len(x.shape) == unbatched:
            return ops.squeeze(self._normalized(ops.unsqueeze(x, 0)), 0)
        return self._normalized(x)

    def _normalized(self, x: Tensor) -> Tensor:
        weight, bias, eps = self.weight, self.bias, self.eps
        if self.track_running_stats and not self.training:
            mean, variance = self.running_mean, self.running_var
            return ops.instance_norm(x, mean, variance, weight, bias, False, eps=eps)
        if self.track_running_stats and self.momentum and not is_replaying():
            x = self._tracked(x, self.momentum)
        return ops.instance_norm(x, None, None, weight, bias, eps=eps)

    def _tracked(self, x: Tensor, momentum: float) -> Tensor:
        """Moves the statistics towards the samples' average ones. PyTorch counts no batches."""
        binding = self._binding
        assert binding is not None
        kept = {name: binding.cells[name].stored for name in _STATISTICS[:2]}
        checks.floats(input=x, **kept)
        if x.shape[0] == 0 or math.prod(x.shape[2:]) <= 1:
            return x
        values, dims = ops.stop_gradient(x), tuple(range(2, len(x.shape)))
        found = ops.astype(values, checks.tensor(kept["running_mean"]))
        moments = ops.mean(found, dims), ops.var(found, dims)
        moved = {
            name: ops.add(ops.mul(old, 1 - momentum), ops.mul(ops.mean(new, 0), momentum))
            for (name, old), new in zip(kept.items(), moments, strict=True)
        }
        return binding.track(moved, [values], x)


class InstanceNorm1d(_InstanceNorm):
    """`tc.instance_norm` on ([batch,] channels, length)."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """`tc.instance_norm` on ([batch,] channels, height, width)."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """`tc.instance_norm` on ([batch,] channels, depth, height, width)."""

    _ranks = (4, 5)
