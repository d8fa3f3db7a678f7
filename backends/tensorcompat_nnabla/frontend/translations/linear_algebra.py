"""Inverses, determinants and factors of a batch of matrices."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates

translates("BatchInv")(lambda g, x: g.inv(x))
translates("BatchDet")(lambda g, x: g.det(x))
translates("BatchLogdet")(lambda g, x: g.items(g.slogdet(x), 2)[1])


@translates("BatchCholesky")
def _cholesky(g: Writer, x: Operand, *, upper: bool) -> Value:
    """It reads the lower triangle, whichever it gives."""
    factor = g.cholesky(x)
    return g.transpose(factor, -1, -2) if upper else factor
