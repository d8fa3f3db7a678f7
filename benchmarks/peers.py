"""What a call costs on tiny torch tensors, as a multiple of the native call, beside the peers."""

from __future__ import annotations

import os
from collections.abc import Iterator

import autoray
import torch
import torch.nn.functional as F
from array_api_compat import array_namespace
from measuring import time_ratios

import tensorcompat as tc

COLUMNS = ("autoray", "array-api-compat", "keras.ops")


def rows() -> Iterator[tuple[object, ...]]:
    os.environ["KERAS_BACKEND"] = "torch"
    from keras import ops as keras_ops

    # So that every library ends in the same native call.
    autoray.register_function("torch", "layer_norm", F.layer_norm)
    autoray.register_function("torch", "unfold", torch.Tensor.unfold)
    x, filters, gain = torch.randn(1, 2, 9), torch.randn(2, 2, 3), torch.randn(9)
    kernel = filters.permute(2, 1, 0).contiguous()
    calls = {
        "`sin`": (
            lambda: torch.sin(x),
            lambda: tc.sin(x),
            lambda: autoray.do("sin", x),
            lambda: array_namespace(x).sin(x),
            lambda: keras_ops.sin(x),
        ),
        "`conv1d`": (
            lambda: F.conv1d(x, filters),
            lambda: tc.conv1d(x, filters),
            lambda: autoray.do("conv1d", x, filters),
            lambda: array_namespace(x).conv1d(x, filters),
            lambda: keras_ops.conv(x, kernel, data_format="channels_first"),
        ),
        "`conv1d` with stride and padding": (
            lambda: F.conv1d(x, filters, stride=2, padding=1),
            lambda: tc.conv1d(x, filters, stride=2, padding=1),
            lambda: autoray.do("conv1d", x, filters, stride=2, padding=1),
            lambda: array_namespace(x).conv1d(x, filters, stride=2, padding=1),
            lambda: keras_ops.conv(x, kernel, 2, "same", data_format="channels_first"),
        ),
        "`layer_norm`": (
            lambda: F.layer_norm(x, (9,), gain, gain),
            lambda: tc.layer_norm(x, (9,), gain, gain),
            lambda: autoray.do("layer_norm", x, (9,), gain, gain),
            lambda: array_namespace(x).nn.functional.layer_norm(x, (9,), gain, gain),
            lambda: keras_ops.layer_normalization(x, gain, gain, epsilon=1e-5),
        ),
        "`unfold`": (
            lambda: x.unfold(2, 3, 1),
            lambda: tc.unfold(x, 2, 3, 1),
            lambda: autoray.do("unfold", x, 2, 3, 1),
            lambda: array_namespace(x).Tensor.unfold(x, 2, 3, 1),
            lambda: keras_ops.extract_sequences(x, 3, 1),
        ),
    }
    for work, (native, *libraries) in calls.items():
        for call in libraries:
            torch.testing.assert_close(call(), native(), msg=work)
        yield work, *time_ratios(libraries, native, seconds=3)
