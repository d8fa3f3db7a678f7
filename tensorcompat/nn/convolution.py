"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.dtypes import DType
from tensorcompat.core.errors import ArgumentError
from tensorcompat.nn.module import Module
from tensorcompat.nn.state import Factory, checks_of
from tensorcompat.ops.convolution import Padding, PerAxis
from tensorcompat.ops.views import window_span

PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]

_PLAIN = {1: ops.conv1d, 2: ops.conv2d, 3: ops.conv3d}
_TRANSPOSED = {1: ops.conv_transpose1d, 2: ops.conv_transpose2d, 3: ops.conv_transpose3d}


class _Filters(Module):
    _spatial: int

    def _set_geometry(
        self, inputs: int, outputs: int, kernel_size: Any, stride: Any, dilation: Any, groups: int
    ) -> None:
        self.in_channels = checks.integer(inputs, "in_channels", minimum=1)
        self.out_channels = checks.integer(outputs, "out_channels", minimum=1)
        self.kernel_size = checks.per_axis(kernel_size, "kernel_size", self._spatial, minimum=1)
        self.stride = checks.per_axis(stride, "stride", self._spatial, minimum=1)
        self.dilation = checks.per_axis(dilation, "dilation", self._spatial, minimum=1)
        self.groups = checks.integer(groups, "groups", minimum=1)
        if inputs % groups or outputs % groups:
            raise ArgumentError(
                f"groups must divide the {inputs} input and {outputs} output channels; got {groups}"
            )

    def _set_weights(self, make: Factory, rows: int, columns: int, bias: bool) -> None:
        shape = (rows, columns // self.groups, *self.kernel_size)
        fan = math.prod(shape[1:])
        self.weight = make.uniform(*shape, fan=fan)
        self.bias = make.uniform(self.out_channels, fan=fan) if checks.flag(bias, "bias") else None

    def _sizes(self, x: Tensor) -> Shape:
        checks.tensor(x)
        if len(x.shape) - self._spatial not in (1, 2):
            raise ArgumentError(
                f"{type(self).__name__}: input must have {self._spatial + 1} axes, or "
                f"{self._spatial + 2} with a batch; got shape {tuple(x.shape)}"
            )
        return tuple(x.shape)[-self._spatial :]

    def _span(self, axis: int) -> int:
        return window_span(self.kernel_size[axis], self.dilation[axis])


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            self._set_geometry(in_channels, out_channels, kernel_size, stride, dilation, groups)
            self.padding: Shape | str = (
                checks.choice(padding, "padding", ("same", "valid"))
                if isinstance(padding, str)
                else checks.per_axis(padding, "padding", self._spatial, minimum=0)
            )
            modes = get_args(PaddingMode)
            self.padding_mode: PaddingMode = checks.choice(padding_mode, "padding_mode", modes)
            self._set_weights(Factory(device, dtype), self.out_channels, self.in_channels, bias)

    def forward(self, x: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            x, padding = ops.pad(x, self._pads(self._sizes(x)), self.padding_mode), 0
        convolve = _PLAIN[self._spatial]
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def _pads(self, sizes: Shape) -> list[int]:
        """In the order of `tc.pad`, which starts from the last axis."""
        pads = []
        for axis in reversed(range(self._spatial)):
            if isinstance(self.padding, str):
                total = max(self._span(axis) - 1 - (sizes[axis] - 1) % self.stride[axis], 0)
            else:
                total = 2 * self.padding[axis]
            pads += [total // 2, total - total // 2]
        return pads


class Conv1d(_Conv):
    """`tc.conv1d` with its weights. `padding="same"` also works with a stride."""

    _spatial = 1


class Conv2d(_Conv):
    """`tc.conv2d` with its weights. `padding="same"` also works with a stride."""

    _spatial = 2


class Conv3d(_Conv):
    """`tc.conv3d` with its weights. `padding="same"` also works with a stride."""

    _spatial = 3


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: PerAxis = 1,
        padding_mode: Literal["zeros"] = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        with checks_of(self):
            self._set_geometry(in_channels, out_channels, kernel_size, stride, dilation, groups)
            self.padding = checks.per_axis(padding, "padding", self._spatial, minimum=0)
            self.output_padding = checks.per_axis(
                output_padding, "output_padding", self._spatial, minimum=0
            )
            self.padding_mode = checks.choice(padding_mode, "padding_mode", ("zeros",))
            self._set_weights(Factory(device, dtype), self.in_channels, self.out_channels, bias)

    def forward(self, x: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._extra(x, output_size)
        convolve = _TRANSPOSED[self._spatial]
        return convolve(
            x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _extra(self, x: Tensor, output_size: Sequence[int]) -> Shape:
        """The output padding that gives `output_size`, which may include batch and channels."""
        least = tuple(
            (size - 1) * self.stride[axis] - 2 * self.padding[axis] + self._span(axis)
            for axis, size in enumerate(self._sizes(x))
        )
        most = tuple(size + step - 1 for size, step in zip(least, self.stride, strict=True))
        wanted = checks.integers(tuple(output_size), "output_size")
        if len(wanted) == len(x.shape):
            wanted = wanted[-self._spatial :]
        if len(wanted) != self._spatial or not all(
            low <= size <= high for low, size, high in zip(least, wanted, most, strict=True)
        ):
            raise ArgumentError(
                f"{type(self).__name__}: output_size must be from {least} to {most}; got {wanted}"
            )
        return tuple(size - low for size, low in zip(wanted, least, strict=True))


class ConvTranspose1d(_ConvTranspose):
    """`tc.conv_transpose1d` with its weights."""

    _spatial = 1


class ConvTranspose2d(_ConvTranspose):
    """`tc.conv_transpose2d` with its weights."""

    _spatial = 2


class ConvTranspose3d(_ConvTranspose):
    """`tc.conv_transpose3d` with its weights."""

    _spatial = 3
