"""Small formulas that the translations of several families are written with."""

from __future__ import annotations

from tensorcompat.porting.frontend import Length, Number, PortError, TensorOrNumber, same_as
from tensorcompat_torch.frontend.aten.table import Operand, Value, Writer, translates


def same_arguments(op: str, *names: str) -> None:
    """Registers ATen ops whose arguments `op` takes as they are. By default it is its namesake."""
    translates(*(names or (op,)))(same_as(op))


def is_exactly(number: object, wanted: float) -> bool:
    """False for a Size, whatever it turns out to be."""
    return isinstance(number, (int, float)) and number == wanted


def fixed(size: Length, what: str) -> int:
    """A size that decides how many nodes there are. The error lets capture retry with it fixed."""
    if not isinstance(size, int):
        raise PortError(f"{what} must not vary")
    return size


def scaled(x: Value, factor: Number) -> Value:
    return x if is_exactly(factor, 1) else x * factor


def as_tensor(g: Writer, x: TensorOrNumber, dtype: str | None = None) -> Value:
    """A tensor or a number, as a tensor of `dtype`, which by default is that of the result."""
    dtype = dtype or g.result.dtype
    return g.cast(x, dtype) if isinstance(x, Value) else g.full((), x, dtype=dtype)


def positions(g: Writer, x: Operand, dim: int) -> Value:
    """Each element's position along `dim`, in a shape that broadcasts to that of `x`."""
    return g.along(g.arange(x.shape[dim]), dim, x.ndim)


def length_of(g: Writer, vectors: Value) -> Value:
    """The Euclidean norm along the last axis, scaled so that no square overflows or vanishes."""
    scale = g.clamp(g.vector_norm(g.stop_gradient(vectors), 1, -1, True), 1e-20, 1e30)
    return g.vector_norm(vectors / scale, 2, -1) * g.squeeze(scale, -1)


def paired(g: Writer, first: TensorOrNumber, second: TensorOrNumber) -> Value:
    """Two operands in the result's shape and dtype, stacked on a new last axis."""
    return g.stack([g.broadcast_to(as_tensor(g, x), g.result.shape) for x in (first, second)], -1)
