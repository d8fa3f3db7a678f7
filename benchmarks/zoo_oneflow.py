"""flowvision's models, as sources of ports. Each factory gives `(source, inputs)`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

# The smallest stock variant of each, and the side of its image.
_VARIANTS = {
    "ResNet-18": ("resnet18", 224),
    "ViT": ("vit_tiny_patch16_224", 224),
    "Swin": ("swin_tiny_patch4_window7_224", 224),
    # It takes any size, and a capture runs it some 30 times.
    "ConvNeXt": ("convnext_tiny_224", 96),
    "ShuffleNet": ("shufflenet_v2_x0_5", 224),
}


def _model(variant: str, side: int) -> tuple[Any, tuple[Any]]:
    import oneflow as flow
    from flowvision import models

    flow.manual_seed(0)
    model = getattr(models, variant)().eval()
    image = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    return model, (flow.tensor(image),)


MODELS = {label: functools.partial(_model, *variant) for label, variant in _VARIANTS.items()}
