"""Layers that are written once, and built into each framework's own kind of model."""

from tensorcompat.nn.attention import MultiheadAttention
from tensorcompat.nn.containers import ModuleList, Sequential
from tensorcompat.nn.convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from tensorcompat.nn.dense import Dropout, Embedding, Linear
from tensorcompat.nn.module import Module
from tensorcompat.nn.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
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
    "LayerNorm",
    "Linear",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Module",
    "ModuleList",
    "MultiheadAttention",
    "Parameter",
    "Sequential",
    "build",
    "grad_hook",
    "load_state_dict",
    "state_dict",
]


def __dir__() -> list[str]:
    return __all__
