"""What a call costs on tiny OneFlow and nnabla tensors, as a multiple of the native call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from measuring import time_ratios

import tensorcompat as tc
from tensorcompat.extend import load_backend

TARGET = 1.25
SHAPES = {"x": (1, 2, 8), "filters": (2, 2, 3), "gain": (8,), "matrix": (8, 8)}

# Ours, the native call, and the target. It has none unless one native op does the job correctly.
Calls = dict[str, tuple[Callable[[], Any], Callable[[], Any], float | None]]


def on_oneflow(x: Any, filters: Any, gain: Any, matrix: Any) -> Calls:
    import oneflow as flow

    F = flow.nn.functional
    return {
        "sin": (lambda: tc.sin(x), lambda: flow.sin(x), TARGET),
        "add": (lambda: tc.add(x, x), lambda: flow.add(x, x), TARGET),
        "linear": (lambda: tc.linear(x, matrix, gain), lambda: F.linear(x, matrix, gain), TARGET),
        "conv1d": (lambda: tc.conv1d(x, filters), lambda: F.conv1d(x, filters), TARGET),
        "layer_norm": (
            lambda: tc.layer_norm(x, (8,), gain, gain),
            lambda: F.layer_norm(x, (8,), gain, gain),
            None,
        ),
        "unfold": (lambda: tc.unfold(x, 2, 3, 1), lambda: x.unfold(2, 3, 1), None),
    }


def on_nnabla(x: Any, filters: Any, gain: Any, matrix: Any) -> Calls:
    import nnabla.functions as F

    row = tc.asarray(tc.to_numpy(gain)[None, None], like=gain)
    return {
        "sin": (lambda: tc.sin(x), lambda: F.sin(x), TARGET),
        "add": (lambda: tc.add(x, x), lambda: F.add2(x, x), TARGET),
        "matmul": (lambda: tc.matmul(x, matrix), lambda: F.affine(x, matrix, None, 2), TARGET),
        "conv1d": (lambda: tc.conv1d(x, filters), lambda: F.convolution(x, filters), TARGET),
        "layer_norm": (
            lambda: tc.layer_norm(x, (8,), gain, gain),
            lambda: F.layer_normalization(x, row, row, batch_axis=[0, 1]),
            None,
        ),
    }


def measured(
    label: str, name: str, mode: str, calls: Callable[..., Calls], wait: Callable[[], object]
) -> Iterator[tuple[str, float, float | None]]:
    draw = functools.partial(np.random.default_rng(0).standard_normal, dtype="float32")
    with load_backend(name).mode(mode) as like:
        tensors = {key: tc.asarray(draw(shape), name, like=like) for key, shape in SHAPES.items()}
        for op, (ours, native, target) in calls(**tensors).items():
            np.testing.assert_allclose(*tc.to_numpy([ours(), native()]), atol=1e-5, err_msg=op)
            yield f"{label}: `{op}`", time_ratios([ours], native, 1.5, wait)[0], target


def rows() -> Iterator[tuple[str, float, float | None]]:
    load_backend("oneflow")
    import oneflow as flow

    yield from measured(
        "OneFlow", "oneflow", "eager", on_oneflow, flow._oneflow_internal.eager.Sync
    )
    for label, mode in (("nnabla NdArray", "ndarray"), ("nnabla Variable", "static")):
        yield from measured(label, "nnabla", mode, on_nnabla, lambda: None)
