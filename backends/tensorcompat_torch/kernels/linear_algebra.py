"""Linear algebra. torch's own functions refuse half precision."""

from __future__ import annotations

from typing import Any

import torch

from tensorcompat.extend import (
    KERNELS as CORE,
    NOT_POSITIVE_DEFINITE,
    SINGULAR,
    ArgumentError,
    Function,
    Rule,
    Tensor,
)
from tensorcompat_torch.autodiff import TorchAutodiff
from tensorcompat_torch.kernels.fourier import widened
from tensorcompat_torch.kernels.running_sums import needs_gradient
from tensorcompat_torch.kernels.tables import KERNELS, may_branch_on


def _refusing(function: Function, complaint: str) -> Function:
    def run(*operands: Tensor) -> Tensor:
        try:
            return function(*[widened(x) for x in operands]).to(operands[0].dtype)
        except torch.linalg.LinAlgError:
            raise ArgumentError(complaint) from None

    return run


KERNELS.update(
    inv=_refusing(torch.linalg.inv, SINGULAR),
    solve=_refusing(torch.linalg.solve, SINGULAR),
    cholesky=_refusing(torch.linalg.cholesky, NOT_POSITIVE_DEFINITE),
)


@KERNELS.register("solve_triangular")
def _solve_triangular(a: Tensor, b: Tensor, *, upper: bool, unit: bool) -> Tensor:
    out = torch.linalg.solve_triangular(widened(a), widened(b), upper=upper, unitriangular=unit)
    return out.to(a.dtype)


@KERNELS.register("slogdet")
def _slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    sign, logarithm = torch.linalg.slogdet(widened(x))
    return sign.to(x.dtype), logarithm.to(x.dtype)


@KERNELS.register("det")
def _det(x: Tensor) -> Tensor:
    wide = widened(x)
    if not needs_gradient(x):
        return torch.linalg.det(wide).to(x.dtype)
    # Quirk: at a singular matrix, torch's gradient is 0.
    if not may_branch_on(x):
        return CORE["det"].decompose([wide], {}).to(x.dtype)
    rule = Rule(lambda gs, outs, xs, _: [CORE["det"].gradient(0, gs[0], outs[0], xs, {})])
    return TorchAutodiff().attach([torch.linalg.det(wide.detach())], [wide], rule)[0].to(x.dtype)


@KERNELS.register("cofactors")
def _cofactors(x: Tensor) -> Any:
    """The determinant times the transposed inverse, where both are within range.

    Near a singular matrix their errors cancel, if they come from the same factors. Those of their
    derivatives do not.
    """
    if needs_gradient(x) or not may_branch_on(x):
        return NotImplemented
    factors, swaps, _ = torch.linalg.lu_factor_ex(x)
    rows = torch.arange(1, x.shape[-1] + 1, device=x.device)
    pivots = factors.diagonal(0, -2, -1)
    determinant = torch.where(swaps == rows, pivots, -pivots).prod(-1)[..., None, None]
    identity = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device).expand_as(x)
    out = determinant * torch.linalg.lu_solve(factors, swaps, identity).mT
    is_sound = out.isfinite().all() and (determinant.abs() >= torch.finfo(x.dtype).tiny).all()
    return out if is_sound else NotImplemented
