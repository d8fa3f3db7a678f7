"""flowvision's models, as sources of ports. Each factory gives `(source, inputs)`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

_STOCK_VARIANTS = {
    "ResNet-18": "resnet18",
    "ViT": "vit_tiny_patch16_224",
    "Swin": "swin_tiny_patch4_window7_224",
    "ConvNeXt": "convnext_tiny_224",
    "ShuffleNet": "shufflenet_v2_x0_5",
}


def _model(variant: str) -> tuple[Any, tuple[Any]]:
    import oneflow as flow
    from flowvision import models

    flow.manual_seed(0)
    model = getattr(models, variant)().eval()
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return model, (flow.tensor(image),)


MODELS = {label: functools.partial(_model, name) for label, name in _STOCK_VARIANTS.items()}
