"""Peak memory of a gradient through 64 sines of 4 MB, with 8 recompute regions and without."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from measuring import in_new_process, peak_growth

import tensorcompat as tc
from tensorcompat.extend import load_backend

COLUMNS = ("Plain, MiB", "With regions, MiB")


def eight_sines(x: Any) -> Any:
    for _ in range(8):
        x = tc.sin(x)
    return x


def gradient(x: Any, route: str, regions: bool) -> Any:
    def loss(x: Any) -> Any:
        for _ in range(8):
            x = tc.recompute(eight_sines, x) if regions else eight_sines(x)
        return tc.sum(x)

    if route == "tc.grad":
        return tc.to_numpy(tc.grad(loss)(x))
    # On nnabla this passes the clearing flags, with regions and without.
    autodiff = load_backend(tc.backend_of(x)).autodiff
    assert autodiff is not None
    return tc.to_numpy(autodiff.backward(loss(x), [x])[0])


def measure(backend: str, route: str, regions: str) -> None:
    def start(size: int) -> Any:
        values = np.linspace(0, 1, size, dtype="float32")
        return tc.asarray(values, backend, requires_grad=route == "backward()")

    gradient(start(8), route, regions=True)  # Lazy imports are no part of the growth.
    x, found = start(10**6), []
    growth = peak_growth(lambda: found.append(gradient(x, route, regions == "True")))
    print(growth, zlib.crc32(found[0].tobytes()))


def rows() -> Iterator[tuple[object, ...]]:
    for route in ("backward()", "tc.grad"):
        for backend in ("torch", "oneflow", "nnabla", *["numpy"] * (route == "tc.grad")):
            (plain, checksum), (saving, same) = (
                in_new_process(__file__, backend, route, regions) for regions in (False, True)
            )
            assert same == checksum, "the gradients differ"
            yield f"{backend}: `{route}`", saving / plain, round(plain), round(saving)


if __name__ == "__main__":
    measure(*sys.argv[1:])
