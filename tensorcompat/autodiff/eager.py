"""`vjp` for frameworks with PyTorch's kind of autograd: `requires_grad` and `grad_fn`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tensorcompat.core.backend import Autodiff, FlatFunction, Tensor


class EagerAutodiff(Autodiff):
    """Results carry a graph only if something outside the call can use it."""

    @abstractmethod
    def is_recording(self) -> bool: ...

    @abstractmethod
    def recording(self) -> AbstractContextManager[Any]:
        """Turns gradients on, whatever the caller has set."""

    @abstractmethod
    def alias(self, x: Tensor, *, detach: bool) -> Tensor:
        """`x` with a `grad_fn` of its own, which with `detach` leads to a new leaf."""

    @abstractmethod
    def parents(self, node: Any) -> Iterable[Any]:
        """The nodes that a `grad_fn` passes gradients to."""

    @abstractmethod
    def gradients(
        self,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        cotangents: Sequence[Tensor],
        *,
        retain_graph: bool,
        create_graph: bool,
    ) -> Sequence[Tensor | None]: ...

    def tracks(self, x: Tensor) -> bool:
        return bool(x.requires_grad)

    def vjp(
        self, function: FlatFunction, primals: Sequence[Tensor], *, once: bool
    ) -> tuple[Sequence[Tensor], FlatFunction]:
        recording = self.is_recording()
        linked = [recording and primal.requires_grad for primal in primals]
        with self.recording():
            inputs = [
                self.alias(x, detach=not link) for x, link in zip(primals, linked, strict=True)
            ]
            outputs = function(inputs)
        connected = any(linked) or (recording and self._reaches_other_leaves(outputs, inputs))
        live = [position for position, out in enumerate(outputs) if out.requires_grad]

        def pullback(cotangents: Sequence[Tensor]) -> Sequence[Tensor]:
            if not live:
                return [None] * len(inputs)
            create_graph = self.is_recording() and (connected or any(map(self.tracks, cotangents)))
            return self.gradients(
                [outputs[position] for position in live],
                inputs,
                [cotangents[position] for position in live],
                retain_graph=create_graph or not once,
                create_graph=create_graph,
            )

        return (outputs if connected else [out.detach() for out in outputs]), pullback

    def _reaches_other_leaves(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> bool:
        """Whether the function used a tensor that needs a gradient, such as a model's weight."""
        seen = {x.grad_fn for x in inputs}
        pending = [out.grad_fn for out in outputs if out.requires_grad]
        while pending:
            node = pending.pop()
            if node is None:
                return True
            if node not in seen:
                seen.add(node)
                parents = list(self.parents(node))
                if not parents:
                    return True
                pending += parents
        return False
