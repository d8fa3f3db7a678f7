"""Linear algebra."""

from __future__ import annotations

from tensorcompat_torch.emitter.entries import Entry, each, in_module, passed_to

ENTRIES: dict[str, Entry] = {
    **each(in_module("torch.linalg"), "cholesky inv matrix_power slogdet solve solve_triangular"),
    "det": passed_to("stable_det"),
    "einsum": in_module("torch"),
}


HELPERS = {
    "stable_det": '''
def stable_det(x):
    """torch.linalg.det, whose gradient at a singular matrix is 0 in some versions."""
    found = torch.linalg.det(x)
    if not x.requires_grad or found.all():
        return found
    # A determinant is linear in a change of rank 1, so it is the mean of those on either side.
    u, s, vh = torch.linalg.svd(x.detach().nan_to_num(0, 0, 0))
    size = s[..., 0].where(s[..., 0] > 0, 1) * (found == 0)
    change = size[..., None, None] * u[..., -1:] * vh[..., -1:, :]
    mean = (torch.linalg.det(x + change) + torch.linalg.det(x - change)) / 2
    return torch.where(found == 0, mean - mean.detach(), mean)
''',
}
