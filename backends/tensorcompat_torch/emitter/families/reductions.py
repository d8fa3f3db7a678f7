"""Reductions, running results and norms."""

from __future__ import annotations

import math
from typing import Any

from tensorcompat.codegen.expressions import as_passed
from tensorcompat.codegen.syntax import Code, call, method
from tensorcompat_torch.emitter.entries import Entry, as_method, each, in_module, passed_to


def _total(op: str, **arguments: Any) -> Code:
    (x, *args), kwargs = as_passed(op, arguments)
    if kwargs.get("keepdim"):
        kwargs.setdefault("dim", None)
    return method(x, op, *args, **kwargs)


def _softmax(op: str, **arguments: Any) -> Code:
    (x, dim), kwargs = as_passed(op, arguments)
    return call(f"F.{op}", x, dim=dim, **kwargs)


def _vector_norm(op: str, **arguments: Any) -> Code:
    is_high = isinstance(order := arguments["ord"], Code) or 2 < abs(order) < math.inf
    return passed_to("stable_norm" if is_high else "torch.linalg.vector_norm")(op, **arguments)


def _by_helper(op: str, **arguments: Any) -> Code:
    return passed_to(f"stable_{op}")(op, **arguments)


ENTRIES: dict[str, Entry] = {
    **each(in_module("torch"), "all any cumsum"),
    **each(as_method, "amax amin cummax cummin std var"),
    **each(_total, "mean sum"),
    **each(_softmax, "log_softmax softmax"),
    **each(_by_helper, "cosine_similarity cumprod logcumsumexp logsumexp normalize prod"),
    "vector_norm": _vector_norm,
}


HELPERS = {
    "stable_logsumexp": '''
def stable_logsumexp(x, dim, keepdim=False):
    """torch.logsumexp, whose gradient would not add up to 1 for large values."""
    dim = tuple(range(x.dim())) if dim in (None, (), []) else dim
    if not (x.numel() and x.is_floating_point()):
        return x.logsumexp(dim, keepdim)
    top = x.detach().amax(dim, keepdim=True).nan_to_num(0, 0, 0)
    total = (x - top).logsumexp(dim, keepdim)
    return total + top.view_as(total)
''',
    "stable_norm": '''
def stable_norm(x, ord, dim=None, keepdim=False, dtype=None):
    """torch.linalg.vector_norm, whose high powers would overflow or vanish."""
    if not (ord and x.numel()):
        return torch.linalg.vector_norm(x, ord, dim, keepdim, dtype=dtype)
    x = x.to(dtype or x.dtype)
    scale = torch.linalg.vector_norm(x.detach(), ord * torch.inf, dim, keepdim=True)
    scale = scale.where((scale > 0) & scale.isfinite(), 1)
    norm = torch.linalg.vector_norm(x / scale, ord, dim, keepdim)
    return norm * scale.view_as(norm)
''',
    "stable_prod": '''
def stable_prod(x, dim=None, keepdim=False, dtype=None):
    """torch.prod, whose gradient would divide a product that may have vanished or overflowed."""
    if dim is None:
        total = stable_prod(x.flatten(), 0, dtype=dtype)
        return total.view([1] * x.dim() * keepdim)
    x = x.to(dtype or x.dtype)
    if not (x.requires_grad and x.dim() and x.shape[dim]):
        return x.prod(dim, keepdim, dtype=dtype)
    while (half := x.shape[dim] // 2) > 0:
        first, second, odd = x.split([half, half, x.shape[dim] % 2], dim)
        x = torch.cat([first * second, odd], dim)
    return x.clone() if keepdim else x.squeeze(dim).clone()
''',
    "stable_cumprod": '''
def stable_cumprod(x, dim, dtype=None):
    """torch.cumprod, whose gradient would divide products that may have vanished."""
    x = x.to(dtype or x.dtype)
    if not (x.requires_grad and x.dim() and x.shape[dim] > 1):
        return x.cumprod(dim, dtype=dtype)
    x, step = x.movedim(dim, 0), 1
    while step < len(x):
        x, step = torch.cat([x[:step], x[step:] * x[:-step]]), 2 * step
    return x.movedim(0, dim)
''',
    "stable_logcumsumexp": '''
def stable_logcumsumexp(x, dim):
    """torch.logcumsumexp, whose gradient would be wrong for large values and NaN for -inf."""
    if not (x.requires_grad and x.dim()):
        return x.logcumsumexp(dim)
    x = x.movedim(dim, 0)
    peaks = x.detach().cummax(0).values
    sums, step = (x - peaks).nan_to_num(0).exp(), 1
    while step < len(x):
        earlier = sums[:-step] * (peaks[:-step] - peaks[step:]).nan_to_num(0).exp()
        sums, step = torch.cat([sums[:step], sums[step:] + earlier]), 2 * step
    return (sums.log() + peaks).movedim(0, dim)
''',
    "stable_normalize": '''
def stable_normalize(x, p=2.0, dim=1, eps=1e-12):
    """F.normalize, which would give 0 where the squares overflow."""
    return x / clamp(stable_norm(x, p, dim, keepdim=True), eps)
''',
    "stable_cosine_similarity": '''
def stable_cosine_similarity(x, x2, dim=1, eps=1e-8, torch_gradient=False):
    """F.cosine_similarity, which would give 0 where the squares overflow."""

    def direction(v):
        norm = stable_norm(v, 2, dim, keepdim=True, dtype=torch.promote_types(x.dtype, x2.dtype))
        if torch_gradient:  # A norm below eps still passes a gradient.
            return v / (norm.detach().clamp(min=eps) + (norm - norm.detach()).nan_to_num(0))
        return v / clamp(norm, eps)

    first, second = map(direction, torch.broadcast_tensors(x, x2))
    return (first * second).sum(dim)
''',
}
