"""The worker's part of a check: runs a case on its backend, and sends back what came out."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.backend import Array, Backend, Tensor
from tensorcompat.core.dtypes import HALVES
from tensorcompat.core.tolerance import stored_as
from tensorcompat_conformance.generate.case import Case, name_of, view
from tensorcompat_conformance.generate.routes import CHECK_OF_ROUTE, function_of
from tensorcompat_conformance.oracle import distributions


def mode_of(case: Case, modes: Sequence[str]) -> str:
    return modes[case.variant % len(modes)]


def needs_gradients(case: Case, route: str) -> bool:
    """Whether the leaves are made with `requires_grad`. Only `backward()` depends on it."""
    calls_backward = route.startswith("backward") or (route, case.op) == ("distribution", "dropout")
    return calls_backward or (route != "invalid" and case.variant >= 6)


def placed(case: Case, device: str | None) -> Case:
    """An op that takes no tensor has to be told the device."""
    if device is None or "backend" not in case.kwargs:
        return case
    return dataclasses.replace(case, kwargs={"device": device, **case.kwargs})


def probe(backend: Backend, requests: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """One reply for each route of each case, so that a crash is blamed on the right one."""
    for request in requests:
        device = request["device"]
        case = placed(Case(**request["case"]), device)
        for route in request["routes"]:
            tangents = request["tangents"] if CHECK_OF_ROUTE[route] == "second_gradient" else ()
            yield observe(backend, case, route, request["cotangents"], tangents, device)


def observe(
    backend: Backend,
    case: Case,
    route: str,
    cotangents: Sequence[Array] = (),
    tangents: Sequence[Array] = (),
    device: str | None = None,
) -> dict[str, Any]:
    results = None
    try:
        with backend.mode(mode_of(case, backend.modes)) as like:

            def make(array: Array, requires_grad: bool = False) -> Tensor:
                # Only a half has to be named, so other dtypes are left for `asarray` to find.
                half = case.dtype_of(array) if case.dtype_of(array) in HALVES else None
                place = {"like": like, "device": device, "requires_grad": requires_grad}
                return tc.asarray(array, backend.name, dtype=half, **place)  # type: ignore[arg-type]

            tracked = case.wrt if needs_gradients(case, route) else ()
            leaves = [make(array, i in tracked) for i, array in enumerate(case.leaves)]
            if route == "distribution":
                seen = map(view, leaves, case.layouts)
                args, kwargs = Case.arguments(case, list(seen), backend.name)
                backend.manual_seed(case.seed)
                draw = functools.partial(case.call, leaves, backend.name)
                return distributions.examine_calls(case.op, draw, *args, **kwargs)._asdict()
            if route in ("value", "invalid"):
                results = trees.leaves(case.call(leaves, backend.name))
            else:
                results = function_of(route)(
                    case.differentiable(leaves, backend.name),
                    [leaves[position] for position in case.wrt],
                    [make(array) for array in cotangents],
                    [make(array) for array in tangents],
                )
            arrays = list(map(_without_halves, tc.to_numpy(results)))
            return {
                "arrays": arrays,
                "dtypes": list(map(tc.dtype_of, results)),
                "complaint": _complaint(backend, case, leaves, results, arrays),
            }
    except Exception as error:
        return {
            "error": type(error).__name__,
            "message": str(error),
            "from_to_numpy": results is not None,
        }


def _without_halves(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _complaint(
    backend: Backend,
    case: Case,
    leaves: Sequence[Tensor],
    results: Sequence[Tensor],
    arrays: Sequence[Array],
) -> str | None:
    for result, array in zip(results, arrays, strict=True):
        said = (tc.backend_of(result), tc.dtype_of(result), tuple(result.shape))
        stored = (said[0], stored_as(said[1]), said[2])
        if stored != (backend.name, name_of(array.dtype), array.shape):
            return f"the result says that it is {said}, and reads as {array.dtype}{array.shape}"
        if leaves and backend.device_of(result) != backend.device_of(leaves[0]):
            return f"the result is on {backend.device_of(result)}, and its input is not"
    for position, (now, before) in enumerate(zip(tc.to_numpy(leaves), case.leaves, strict=True)):
        # A cast to a half may change the bits of a NaN.
        if case.dtype_of(before) in HALVES:
            is_same = np.array_equal(now, before, equal_nan=True)
        else:
            is_same = now.tobytes() == np.ascontiguousarray(before).tobytes()
        if not is_same:
            return f"the input x{position} was modified"
    return None
