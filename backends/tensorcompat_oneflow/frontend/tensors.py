"""Small questions about OneFlow's tensors, and about the modules that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import oneflow as flow

from tensorcompat.extend import Array, Tensor, load_backend, trees
from tensorcompat.porting.frontend import module_state, per_axis

BACKEND = load_backend("oneflow")


def array_of(x: Tensor) -> Array:
    return BACKEND.to_numpy([x])[0]


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    def visit(leaf: Any) -> Any:
        if isinstance(leaf, slice):
            return slice(visit(leaf.start), visit(leaf.stop), visit(leaf.step))
        return function(leaf) if isinstance(leaf, flow.Tensor) else leaf

    return trees.map_leaves(visit, tree)


def tensors_in(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, tree)
    return found


def shape_of(*size: Any) -> tuple[int, ...]:
    """Takes both `f(2, 3)` and `f((2, 3))`."""
    return tuple(size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size)


def class_axis(ndim: int, dim: int | None) -> int:
    """The axis of a softmax, which need not name one."""
    return int(ndim not in (0, 1, 3)) if dim is None else dim


def unpooled_shape(
    shape: Sequence[Any],
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> tuple[Any, ...]:
    count = len(shape) - 2
    window = (per_axis(part, count) for part in (kernel_size, stride or kernel_size, padding))
    axes = zip(shape[2:], *window, strict=True)
    sizes = [(size - 1) * step - 2 * pad + kernel for size, kernel, step, pad in axes]
    return *shape[:2], *tuple(output_size or sizes)[-count:]


def overlap(x: Tensor, other: Tensor) -> bool:
    """Whether their memory does. It waits for OneFlow's queue, which takes milliseconds."""
    if x.dtype is not other.dtype or 0 in x.shape or 0 in other.shape or x.is_cuda or other.is_cuda:
        return False
    return bool(np.may_share_memory(x.to_numpy(), other.to_numpy()))


def modules_of(module: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A module that has several paths comes once for each."""

    def below(module: Any, path: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
        yield path, module
        for name, child in module._modules.items():
            if child is not None and id(child) not in above:
                yield from below(child, module_state.joined(path, name), (*above, id(child)))

    return below(module, path, (id(module),))


def members_of(model: Any) -> Iterator[module_state.NamedTensor]:
    return module_state.members(modules_of(model))
