"""The gradients that this torch gives where a function has no slope.

They are conventions, and 2.14 changed some. So they are measured, whatever the version.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

import torch
import torch.nn.functional as F

from tensorcompat.extend import Function

Rows = list[list[float]]


class Kink(NamedTuple):
    # It must add one node to autograd's graph.
    function: Function
    operands: Rows
    # The gradient of each operand, by the name of the convention. "usual" is tensorcompat's.
    conventions: dict[str, Rows]
    # The kernels and shortcuts that call it, and the ATen ops whose translations rest on it.
    kernels: str
    aten: str


def _unary(function: Function, x: list[float], usual: list[float], kernels: str, aten: str) -> Kink:
    return Kink(function, [x], {"usual": [usual]}, kernels, aten)


_TIE: Rows = [[0], [0]]
_FIRST: Rows = [[1], [0]]
_HALVES: Rows = [[0.5], [0.5]]
_NORMS = "norm linalg_norm linalg_vector_norm cdist pdist pairwise_distance"

KINKS = {
    "abs": _unary(torch.abs, [0], [0], "abs l1_loss", "abs absolute l1_loss"),
    "relu": _unary(torch.relu, [0], [0], "relu", "relu"),
    "leaky_relu": _unary(lambda x: F.leaky_relu(x, 0.5), [0], [0.5], "leaky_relu", "leaky_relu"),
    "prelu": _unary(
        lambda x: torch._prelu_kernel(x, torch.tensor([0.5])), [0], [0.5], "prelu", "prelu"
    ),
    "elu": _unary(lambda x: F.elu(x, 0.5), [0], [0.5], "elu selu", "elu selu celu"),
    "hardtanh": _unary(F.hardtanh, [-1, 1], [0, 0], "relu6 hardtanh hardsigmoid", "hardtanh relu6"),
    "hardsigmoid": _unary(F.hardsigmoid, [-3, 3], [0, 0], "", "hardsigmoid"),
    "hardswish": _unary(F.hardswish, [-3, 3], [0, 1], "hardswish", "hardswish"),
    "hardshrink": _unary(F.hardshrink, [-0.5, 0.5], [0, 0], "", "hardshrink"),
    "softshrink": _unary(F.softshrink, [-0.5, 0.5], [0, 0], "", "softshrink"),
    "threshold": _unary(lambda x: F.threshold(x, 0, 0), [0], [0], "", "threshold"),
    "amax": _unary(lambda x: x.amax(0, True), [0, 0], [0.5, 0.5], "amax", "amax"),
    "amin": _unary(lambda x: x.amin(0, True), [0, 0], [0.5, 0.5], "amin", "amin"),
    "max": _unary(torch.max, [0, 0], [0.5, 0.5], "", "max"),
    "min": _unary(torch.min, [0, 0], [0.5, 0.5], "", "min"),
    "norm": _unary(torch.linalg.vector_norm, [0, 0], [0, 0], "vector_norm", _NORMS),
    "std": _unary(torch.std, [0, 0], [0, 0], "std", "std std_mean"),
    "maximum": Kink(torch.maximum, _TIE, {"usual": _HALVES}, "maximum", "maximum max"),
    "minimum": Kink(torch.minimum, _TIE, {"usual": _HALVES}, "minimum", "minimum min"),
    "fmax": Kink(torch.fmax, _TIE, {"usual": _FIRST, "halves": _HALVES}, "", "fmax"),
    "fmin": Kink(torch.fmin, _TIE, {"usual": _FIRST, "halves": _HALVES}, "", "fmin"),
    "clamp": Kink(
        lambda x: x.clamp(0, 1), [[0, 1]], {"usual": [[1, 1]], "none": [[0, 0]]}, "", "clamp clip"
    ),
    "clamp_min": Kink(
        lambda x: x.clamp_min(0), [[0]], {"usual": [[1]], "none": [[0]]}, "", "clamp_min"
    ),
    "clamp_max": Kink(
        lambda x: x.clamp_max(0), [[0]], {"usual": [[1]], "none": [[0]]}, "", "clamp_max"
    ),
    "clamp.Tensor": Kink(
        torch.clamp,
        [[0, 1, 0, 0], [0, 0, 0, 1], [1, 1, 0, 1]],
        {
            "usual": [[1, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]],
            "halves": [[0.5, 0.5, 1, 0], [0.5, 0, 0, 1], [0, 0.5, 0, 0]],
        },
        "",
        "clamp clip",
    ),
    "clamp_min.Tensor": Kink(
        torch.clamp_min, _TIE, {"usual": _FIRST, "halves": _HALVES}, "", "clamp_min"
    ),
    "clamp_max.Tensor": Kink(
        torch.clamp_max, _TIE, {"usual": _FIRST, "halves": _HALVES}, "", "clamp_max"
    ),
}


def _convention(kink: Kink) -> str | None:
    out = kink.function(
        *(torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in kink.operands)
    )
    # Autograd's engine would start threads for a GPU, and the program could no longer fork.
    with torch.no_grad():
        gradients = out.grad_fn(torch.ones_like(out))
    gradients = gradients if isinstance(gradients, tuple) else (gradients,)
    found = [x.tolist() for x in gradients if x is not None][: len(kink.operands)]
    return next((name for name, rows in kink.conventions.items() if rows == found), None)


def _measure() -> None:
    for name, kink in KINKS.items():
        CONVENTIONS[name] = _convention(kink)


# None for a convention that is not known here.
CONVENTIONS: dict[str, str | None] = dict.fromkeys(KINKS)
# A new thread has none of the importer's modes: no fake tensors, no_grad or default device.
_thread = threading.Thread(target=_measure)
_thread.start()
_thread.join()
