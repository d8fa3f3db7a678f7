"""A size that values decide, as that of `x[mask]` does."""

from __future__ import annotations

from typing import NoReturn

from tensorcompat.core.errors import PortError


class UnknownSizeError(PortError):
    def __init__(self) -> None:
        super().__init__("it uses a size that depends on the values of inputs or weights")


class UnknownSize:
    """Stands in a shape while a source is recorded. Whatever would need its number raises."""

    def _another(self, *_: object) -> UnknownSize:
        return UnknownSize()

    def _refuse(self, *_: object) -> NoReturn:
        raise UnknownSizeError

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _another
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _another
    __truediv__ = __rtruediv__ = __pow__ = __index__ = __int__ = __float__ = __bool__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse

    def __repr__(self) -> str:
        return "?"
