"""Calls that would fix a symbolic size or read a value before any op sees it, in other words.

A rewrite takes the function and its arguments, and makes the call.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from tensorcompat.extend import Function, Tensor, trees
from tensorcompat_torch.frontend.sizes import SYMBOLIC
from tensorcompat_torch.kinks import CONVENTIONS


def _indexed(function: Function, x: Tensor, key: Any, *value: Any) -> Any:
    return function(*_with_numbers_selected(x, key), *value)


def _with_numbers_selected(x: Tensor, key: Any) -> tuple[Tensor, Any]:
    """Indexing takes neither a symbolic number nor a fake tensor of no axes, but `select` does."""
    parts = key if type(key) is tuple else (key,)
    for at, part in enumerate(parts):
        is_number = isinstance(part, FakeTensor) and not part.dim() and part.dtype != torch.bool
        if is_number or isinstance(part, torch.SymInt):
            from_end = any(other is ... for other in parts[:at])
            dim = -sum(map(_axes_of, parts[at:])) if from_end else sum(map(_axes_of, parts[:at]))
            selected = x.select(dim, part.item() if is_number else part)
            return _with_numbers_selected(selected, (*parts[:at], *parts[at + 1 :]) or ...)
    return x, key


def _axes_of(index: Any) -> int:
    if torch.is_tensor(index) and index.dtype == torch.bool:
        return int(index.dim())
    return 0 if index is None or isinstance(index, bool) else 1


def _tensor(function: Function, data: Any, *args: Any, **kwargs: Any) -> Any:
    is_traced = any(isinstance(x, (*SYMBOLIC, FakeTensor)) for x in trees.leaves(data))
    if is_traced and not torch.is_tensor(data):
        return _assembled(data, args[0] if args else kwargs.get("dtype"))
    return function(data, *args, **kwargs)


def _assembled(data: Any, dtype: Any) -> Tensor:
    """`torch.tensor` of sizes or of tensors, which would otherwise read their values."""
    if isinstance(data, (list, tuple)):
        return torch.stack([_assembled(item, dtype) for item in data])
    if torch.is_tensor(data):
        return data.detach().reshape(()).to(dtype or data.dtype)
    return torch.full((), data, dtype=dtype)


def _affine_grid(_: Function, theta: Tensor, size: Any, align_corners: bool | None = None) -> Any:
    """torch's check of `min(size)` would order the batch and the other sizes."""
    return torch.affine_grid_generator(theta, size, bool(align_corners))


def _gaussian_nll_loss(
    function: Function, x: Tensor, target: Tensor, var: Any, **options: Any
) -> Any:
    """torch reads the variances to refuse a negative one. Here its loss is NaN."""
    if not torch.is_tensor(var):
        return function(x, target, var, **options)
    var = var.unsqueeze(-1) if var.dim() < x.dim() else var
    # The floor is hidden from autograd.
    floored = var.detach().clamp(min=options["eps"]) + (var - var.detach())
    floored = floored.masked_fill(var < 0, math.nan)
    losses = 0.5 * (floored.log() + (x - target) ** 2 / floored)
    losses = losses + 0.5 * math.log(2 * math.pi) if options["full"] else losses
    return losses if options["reduction"] == "none" else getattr(losses, options["reduction"])()


# It is defined for as long as this object lives.
_LIBRARY = torch.library.Library("tensorcompat", "FRAGMENT")
_LIBRARY.define("normalize(Tensor self, float p, int[] dim, float eps) -> Tensor")
_LIBRARY.impl("normalize", torch.nn.functional.normalize, "CompositeImplicitAutograd")


def _normalize(function: Function, x: Tensor, **options: Any) -> Any:
    """As one op, and not as the four that it calls."""
    p, dim, eps = (options[name] for name in ("p", "dim", "eps"))
    # From 2.14, a norm of exactly `eps` gets another gradient than the op gives it.
    is_other = CONVENTIONS["clamp_min"] != "usual"
    if is_other or options["out"] is not None or dim is None or isinstance(p, str):
        return function(x, **options)
    return torch.ops.tensorcompat.normalize(x, p, trees.leaves(dim), eps)


REWRITES: dict[str, Function] = {
    "normalize": _normalize,
    "affine_grid": _affine_grid,
    "gaussian_nll_loss": _gaussian_nll_loss,
    **dict.fromkeys(("__getitem__", "__setitem__"), _indexed),
    **dict.fromkeys(("tensor", "as_tensor"), _tensor),
}
