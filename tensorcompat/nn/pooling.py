"""Pooling layers."""

from __future__ import annotations

from typing import Any

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Function, Tensor
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import checks_of
from tensorcompat.ops.convolution import PerAxis
from tensorcompat.ops.pooling import checked_divisor
from tensorcompat.ops.windows import OutputSize, checked_strides


class _Pool(Module):
    _spatial: int

    def _op(self, family: str) -> Function:
        return getattr(ops, f"{family}{self._spatial}d")  # type: ignore[no-any-return]

    def _set_windows(
        self, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, ceil_mode: bool
    ) -> None:
        self.kernel_size = checks.per_axis(kernel_size, "kernel_size", self._spatial, minimum=1)
        self.stride = checked_strides(stride, self.kernel_size)
        self.padding = checks.per_axis(padding, "padding", self._spatial, minimum=0)
        self.ceil_mode = checks.flag(ceil_mode, "ceil_mode")

    def _set_output_size(self, asked: Any) -> None:
        is_by_axis = isinstance(asked, (tuple, list)) and len(asked) == self._spatial
        given = [0 if size is None else size for size in asked] if is_by_axis else asked
        sizes = checks.per_axis(given, "output_size", self._spatial, minimum=0)
        self.output_size = tuple(asked) if is_by_axis else sizes


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        with checks_of(self):
            self._set_windows(kernel_size, stride, padding, ceil_mode)
            self.dilation = checks.per_axis(dilation, "dilation", self._spatial, minimum=1)
            self.return_indices = checks.flag(return_indices, "return_indices")

    def forward(self, x: Tensor) -> Tensor:
        windows = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return self._op("max_pool")(x, *windows, self.return_indices)


class MaxPool1d(_MaxPool):
    """`tc.max_pool1d` as a layer."""

    _spatial = 1


class MaxPool2d(_MaxPool):
    """`tc.max_pool2d` as a layer."""

    _spatial = 2


class MaxPool3d(_MaxPool):
    """`tc.max_pool3d` as a layer."""

    _spatial = 3


class AvgPool1d(_Pool):
    """`tc.avg_pool1d` as a layer."""

    _spatial = 1

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        with checks_of(self):
            self._set_windows(kernel_size, stride, padding, ceil_mode)
            self.count_include_pad = checks.flag(count_include_pad, "count_include_pad")

    def forward(self, x: Tensor) -> Tensor:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return ops.avg_pool1d(x, *windows, self.count_include_pad)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        with checks_of(self):
            self._set_windows(kernel_size, stride, padding, ceil_mode)
            self.count_include_pad = checks.flag(count_include_pad, "count_include_pad")
            self.divisor_override = checked_divisor(divisor_override)

    def forward(self, x: Tensor) -> Tensor:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return self._op("avg_pool")(x, *windows, self.count_include_pad, self.divisor_override)


class AvgPool2d(_AvgPool):
    """`tc.avg_pool2d` as a layer."""

    _spatial = 2


class AvgPool3d(_AvgPool):
    """`tc.avg_pool3d` as a layer."""

    _spatial = 3


class _AdaptiveAvgPool(_Pool):
    def __init__(self, output_size: OutputSize) -> None:
        with checks_of(self):
            self._set_output_size(output_size)

    def forward(self, x: Tensor) -> Tensor:
        return self._op("adaptive_avg_pool")(x, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """`tc.adaptive_avg_pool1d` as a layer."""

    _spatial = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """`tc.adaptive_avg_pool2d` as a layer."""

    _spatial = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """`tc.adaptive_avg_pool3d` as a layer."""

    _spatial = 3


class _AdaptiveMaxPool(_Pool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        with checks_of(self):
            self._set_output_size(output_size)
            self.return_indices = checks.flag(return_indices, "return_indices")

    def forward(self, x: Tensor) -> Tensor:
        return self._op("adaptive_max_pool")(x, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`tc.adaptive_max_pool1d` as a layer."""

    _spatial = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`tc.adaptive_max_pool2d` as a layer."""

    _spatial = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`tc.adaptive_max_pool3d` as a layer."""

    _spatial = 3
