"""Normalisations of weights."""

from __future__ import annotations

from tensorcompat.porting.frontend import Value
from tensorcompat_nnabla.frontend.axes import merged, moved, other_axes
from tensorcompat_nnabla.frontend.table import Operand, Writer, translates
from tensorcompat_nnabla.frontend.translations.normalisations import standardized


@translates("WeightNormalization")
def _weight_normalization(g: Writer, w: Operand, gain: Operand, *, dim: int, eps: float) -> Value:
    axes = other_axes(w, [dim])
    squares = g.sum(g.square(w), axes, keepdim=True) if axes else g.square(w)
    shape = tuple(1 if axis in axes else -1 for axis in range(w.ndim))
    return w * (g.rsqrt(squares + eps) * g.reshape(gain, shape))


@translates("WeightStandardization")
def _weight_standardization(g: Writer, w: Operand, *, channel_axis: int, eps: float) -> Value:
    return standardized(g, w, other_axes(w, [channel_axis]), eps)


@translates("SpectralNorm")
def _spectral_norm(
    g: Writer,
    w: Operand,
    u: Operand,
    *,
    dim: int,
    itr: int,
    eps: float,
    test: bool,
    output_u: bool = False,
) -> tuple[Value, Value]:
    def unit(vector: Value) -> Value:
        return vector / g.sqrt(g.sum(g.square(vector)) + eps)

    matrix = merged(moved(w, dim, 0), 1)
    fixed, left = g.stop_gradient(matrix), g.stop_gradient(g.flatten(u))
    for _ in range(itr):
        right = unit(g.matmul(left, fixed))
        left = unit(g.matmul(fixed, right))
    g.keep_as_buffer(u)
    if test:
        g.note(
            "with test=True, nnabla's SpectralNorm has a wrong gradient, and the port's is right"
        )
    else:
        g.assign(u, g.reshape(left, u.shape))
    return w / g.sum(left * g.matmul(matrix, right)), u * 1.0
