"""Solving, inverting and factoring matrices."""

from __future__ import annotations

import math

from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

same_arguments("inv", "inverse", "linalg_inv")
same_arguments("det", "det", "linalg_det")
same_arguments("solve", "linalg_solve")
same_arguments("solve_triangular", "linalg_solve_triangular")
same_arguments("matrix_power", "matrix_power", "linalg_matrix_power")


@translates("cholesky", "linalg_cholesky")
def _cholesky(g: Writer, x: Operand, upper: bool) -> Value:
    return g.cholesky(x, upper=upper)


@translates("cholesky_solve")
def _cholesky_solve(g: Writer, right: Operand, factor: Operand, upper: bool) -> Value:
    lower = g.transpose(factor, -1, -2) if upper else factor
    halfway = g.solve_triangular(lower, right, upper=False)
    return g.solve_triangular(g.transpose(lower, -1, -2), halfway, upper=True)


@translates("slogdet", "linalg_slogdet")
def _slogdet(g: Writer, x: Operand) -> list[Value]:
    return g.items(g.slogdet(x), 2)


@translates("logdet")
def _logdet(g: Writer, x: Operand) -> Value:
    sign, logarithm = _slogdet(g, x)
    return g.where(g.lt(sign, 0), math.nan, logarithm)
