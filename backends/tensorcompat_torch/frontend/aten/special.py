"""The error function and the gamma function, with their relatives."""

from __future__ import annotations

import math

from tensorcompat_torch.frontend.aten.formulas import same_arguments
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates

for _op in ("erf", "erfc", "erfinv", "polygamma"):
    same_arguments(_op, _op, f"special_{_op}")
for _op in ("erfcx", "log_ndtr", "ndtri"):
    same_arguments(_op, f"special_{_op}")
same_arguments("lgamma", "lgamma", "special_gammaln")
same_arguments("digamma", "digamma", "special_digamma", "special_psi")


@translates("polygamma_")
def _polygamma_in_place(g: Writer, x: Operand, n: int) -> Value:
    return g.polygamma(n, x)


@translates("special_ndtr")
def _ndtr(g: Writer, x: Operand) -> Value:
    return (1 + g.erf(x * math.sqrt(0.5))) * 0.5


@translates("mvlgamma", "special_multigammaln")
def _mvlgamma(g: Writer, x: Operand, p: int) -> Value:
    shifted = g.unsqueeze(x, -1) - g.arange(p, dtype=g.result.dtype) / 2
    return g.sum(g.lgamma(shifted), -1) + p * (p - 1) * math.log(math.pi) / 4
