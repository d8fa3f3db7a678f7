"""Layers that are written once, and built into each framework's own kind of model."""

import typing as _typing

from tensorcompat.core.suggestions import missing_name as _missing_name
from tensorcompat.nn.attention import MultiheadAttention
from tensorcompat.nn.containers import ModuleDict, ModuleList, Sequential
from tensorcompat.nn.convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from tensorcompat.nn.dense import Dropout, Embedding, Identity, Linear
from tensorcompat.nn.module import Module
from tensorcompat.nn.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    RMSNorm,
)
from tensorcompat.nn.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)
from tensorcompat.nn.recurrent import GRU, LSTM
from tensorcompat.nn.runtime.building import build
from tensorcompat.nn.runtime.calling import call, parameters
from tensorcompat.nn.runtime.weights import grad_hook, load_state_dict, state_dict
from tensorcompat.nn.state import Buffer, Parameter

__all__ = [
    "GRU",
    "LSTM",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Buffer",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Embedding",
    "GroupNorm",
    "Identity",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "Linear",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "Parameter",
    "RMSNorm",
    "Sequential",
    "build",
    "call",
    "grad_hook",
    "load_state_dict",
    "parameters",
    "state_dict",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing_name(__name__, name)


def __dir__() -> list[str]:
    return __all__
