"""What a call costs on tiny OneFlow and nnabla tensors, as a multiple of the native call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from measuring import time_ratios

import tensorcompat as tc
from tensorcompat.extend import load_backend

SHAPES = {"x": (1, 2, 8), "filters": (2, 2, 3), "gain": (8,), "matrix": (8, 8)}

# Our call and the native one.
Calls = dict[str, tuple[Callable[[], Any], Callable[[], Any]]]


def on_oneflow(x: Any, filters: Any, gain: Any, matrix: Any) -> Calls:
    import oneflow as flow

    F = flow.nn.functional
    return {
        "sin": (lambda: tc.sin(x), lambda: flow.sin(x)),
        "add": (lambda: tc.add(x, x), lambda: flow.add(x, x)),
        "linear": (lambda: tc.linear(x, matrix, gain), lambda: F.linear(x, matrix, gain)),
        "conv1d": (lambda: tc.conv1d(x, filters), lambda: F.conv1d(x, filters)),
        "layer_norm": (
            lambda: tc.layer_norm(x, (8,), gain, gain),
            lambda: F.layer_norm(x, (8,), gain, gain),
        ),
        "unfold": (lambda: tc.unfold(x, 2, 3, 1), lambda: x.unfold(2, 3, 1)),
    }


def on_nnabla(x: Any, filters: Any, gain: Any, matrix: Any) -> Calls:
    import nnabla.functions as F

    row = tc.asarray(tc.to_numpy(gain)[None, None], like=gain)
    return {
        "sin": (lambda: tc.sin(x), lambda: F.sin(x)),
        "add": (lambda: tc.add(x, x), lambda: F.add2(x, x)),
        "matmul": (lambda: tc.matmul(x, matrix), lambda: F.affine(x, matrix, None, 2)),
        "conv1d": (lambda: tc.conv1d(x, filters), lambda: F.convolution(x, filters)),
        "layer_norm": (
            lambda: tc.layer_norm(x, (8,), gain, gain),
            lambda: F.layer_normalization(x, row, row, batch_axis=[0, 1]),
        ),
    }


def measured(
    label: str, name: str, mode: str, calls: Callable[..., Calls], wait: Callable[[], object]
) -> Iterator[tuple[str, float]]:
    draw = functools.partial(np.random.default_rng(0).standard_normal, dtype="float32")
    with load_backend(name).mode(mode) as like:
        tensors = {key: tc.asarray(draw(shape), name, like=like) for key, shape in SHAPES.items()}
        for op, (ours, native) in calls(**tensors).items():
            np.testing.assert_allclose(*tc.to_numpy([ours(), native()]), atol=1e-5, err_msg=op)
            yield f"{label}: `{op}`", time_ratios([ours], native, 1.5, wait)[0]


def rows() -> Iterator[tuple[str, float]]:
    load_backend("oneflow")
    import oneflow as flow

    yield from measured(
        "OneFlow", "oneflow", "eager", on_oneflow, flow._oneflow_internal.eager.Sync
    )
    for label, mode in (("nnabla NdArray", "ndarray"), ("nnabla Variable", "static")):
        yield from measured(label, "nnabla", mode, on_nnabla, lambda: None)
