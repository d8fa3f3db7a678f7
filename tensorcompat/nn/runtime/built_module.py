"""The type of what `build` and `port` return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    class BuiltModule(Any):  # type: ignore[misc]
        """What the modules of all backends have in common.

        The base is Any because the real one is the backend's, such as `torch.nn.Module`: it must
        pass for that, and its layers and weights are attributes too.
        """

        training: bool

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
        def train(self, mode: bool = True) -> BuiltModule: ...
        def eval(self) -> BuiltModule: ...

else:
    BuiltModule = Any
