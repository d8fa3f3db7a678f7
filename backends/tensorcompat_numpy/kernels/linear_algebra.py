"""Linear algebra. NumPy's `det` is left out: it goes through logarithms, and loses digits."""

from __future__ import annotations

import contextlib

import numpy as np

from tensorcompat.extend import NOT_POSITIVE_DEFINITE, SINGULAR, ArgumentError, Array
from tensorcompat_numpy.kernels.tables import KERNELS


@KERNELS.register("solve")
def _solve(a: Array, b: Array) -> Array:
    try:
        solution = np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        raise ArgumentError(SINGULAR) from None
    # OpenBLAS can lose a NaN that is a pivot.
    has_nan = np.isnan(a).any((-2, -1), keepdims=True)
    return np.where(has_nan, a.dtype.type(np.nan), solution) if has_nan.any() else solution


@KERNELS.register("slogdet")
def _slogdet(x: Array) -> tuple[Array, Array]:
    sign, logarithm = np.linalg.slogdet(x)
    return np.where(np.isnan(logarithm), x.dtype.type(0), sign), np.asarray(logarithm)


@KERNELS.register("cholesky")
def _cholesky(x: Array) -> Array:
    with contextlib.suppress(np.linalg.LinAlgError):
        # Some builds of LAPACK let a NaN through.
        if not np.isnan(factor := np.linalg.cholesky(x)).any():
            return factor
    raise ArgumentError(NOT_POSITIVE_DEFINITE)
