"""What a function receives while a tape records it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from tensorcompat.core.backend import Shape, Tensor
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.errors import ArgumentError

if TYPE_CHECKING:
    from tensorcompat.autodiff.tape import Tape


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Tensor]:
    def apply(*operands: Any) -> Tensor:
        return OPS[name].function(*(reversed(operands) if reflected else operands))

    return apply


class Operators:
    """Python's operators, as calls of ops."""

    __slots__ = ()
    shape: Shape

    # Makes an array's operators defer to this class, and NumPy's functions refuse it.
    __array_ufunc__ = None

    def __iter__(self) -> Iterator[Tensor]:
        return (self[position] for position in range(self.shape[0]))

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __neg__ = _operator("neg")
    __getitem__ = _operator("getitem")
    __hash__ = object.__hash__


class TapedTensor(Operators):
    """A float tensor on a tape. Under nested gradients, `value` is on an outer tape in turn."""

    __slots__ = ("key", "shape", "tape", "value")

    def __init__(self, value: Tensor, tape: Tape) -> None:
        self.value = value
        self.tape = tape
        self.key = object()
        self.shape = tuple(value.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.value.dtype

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Traced({self.value!r})"

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError(
            "a NumPy function would lose the gradient of this tensor; use tc ops, "
            "or tc.stop_gradient to drop the gradient on purpose"
        )
