"""For frameworks that record at one shape: finds which numbers of a graph follow the sizes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from tensorcompat.errors import PortError
from tensorcompat.porting.axes import BATCH
from tensorcompat.porting.builder import Builder
from tensorcompat.porting.graph import Graph, Node, Ref, map_values, values
from tensorcompat.porting.source import Call, Examples, Sizes

# A number, from the variable sizes. These may be numbers or a builder's handles.
Formula = Callable[[Mapping[str, Any]], Any]
# One more recording looks for a branch on the batch, as far as these allow.
_LARGE_BATCH, _LARGE_SECONDS, _LARGE_ELEMENTS = 1031, 2.0, 2**24


def inferred(record_at: Callable[[Call], Graph], mode: str, examples: Examples) -> Graph:
    """Records at several sizes, varying one at a time, and proves the result at yet another."""
    if not examples.sizes:
        return record_at(examples.call(mode))
    # Verification takes the first of the others, so it is left out here. So is 1, which is special.
    usable = {
        name: [*others[1:], *[examples.sizes[name]] * (examples.sizes[name] > 1), *others[:1]]
        for name, others in examples.others.items()
    }
    if any(len(sizes) < 3 for sizes in usable.values()):
        raise PortError("the source runs at too few sizes to tell what follows them")
    base, moved, proof = ({name: sizes[at] for name, sizes in usable.items()} for at in range(3))
    start = time.process_time()
    graph = record_at(examples.call(mode, base))
    large = _large_batch(examples.call(mode, base), base, time.process_time() - start)

    def numbers_at(sizes: Sizes) -> list[Any]:
        return _numbers(_alike(graph, record_at(examples.call(mode, sizes)), base, sizes))

    varied = {name: numbers_at({**base, name: moved[name]}) for name in base}
    formulas: dict[int, Formula] = {}
    for at, (number, proven) in enumerate(zip(_numbers(graph), numbers_at(proof), strict=True)):
        seen = {name: numbers[at] for name, numbers in varied.items()}
        if any(repr(other) != repr(number) for other in (*seen.values(), proven)):
            formulas[at] = _formula(number, seen, base, moved, (proof, proven))

    def holds_at(sizes: Sizes) -> bool:
        try:
            found = numbers_at(sizes)
        except Exception:  # The source itself may refuse such a batch.
            return False
        return all(
            _same(formulas[at](sizes), other) if at in formulas else repr(number) == repr(other)
            for at, (number, other) in enumerate(zip(_numbers(graph), found, strict=True))
        )

    tried = max(*usable[BATCH][:3], examples.sizes[BATCH]) if BATCH in usable else large
    most = tried if large > tried and not holds_at({**base, BATCH: large}) else None
    return _with_formulas(graph, formulas, examples, most)


def _large_batch(call: Call, sizes: Sizes, seconds: float) -> int:
    """From a call at `sizes` whose recording took `seconds`."""
    elements = sum(array.size for array in call.arrays)
    growth = min(_LARGE_SECONDS / max(seconds, 1e-6), _LARGE_ELEMENTS / max(elements, 1))
    return min(int(sizes.get(BATCH, 0) * growth), _LARGE_BATCH)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _parts(graph: Graph) -> list[Any]:
    return [*((node.args, node.kwargs) for node in graph.nodes), graph.outputs]


def _numbers(graph: Graph) -> list[Any]:
    return [value for value in values(_parts(graph)) if _is_number(value)]


def _alike(graph: Graph, other: Graph, base: Sizes, sizes: Sizes) -> Graph:
    def outline(node: Node) -> Any:
        blank = map_values(lambda v: type(v) if _is_number(v) else v, (node.args, node.kwargs))
        return node.op, blank, node.regions

    pairs = zip(graph.nodes, other.nodes, strict=False)
    different = next((node for node, twin in pairs if outline(node) != outline(twin)), None)
    if different or len(graph.nodes) != len(other.nodes) or graph.updates != other.updates:
        place = (
            f", first at {different.op} in {different.module or 'the model'}" if different else ""
        )
        raise PortError(f"the source does other things for {base} than for {sizes}{place}")
    return other


def _formula(
    number: Any, seen: Mapping[str, Any], base: Sizes, moved: Sizes, proof: tuple[Sizes, Any]
) -> Formula:
    """A product of powers of the sizes, a sum of their multiples, or a product with an offset."""
    followed = {name: other for name, other in seen.items() if other != number}
    for guess in (_product, _sum, _shifted_product):
        formula = guess(number, followed, base, moved)
        trials = [(base, number), proof]
        trials += [({**base, name: moved[name]}, other) for name, other in seen.items()]
        if formula and all(_same(formula(sizes), wanted) for sizes, wanted in trials):
            return formula
    raise PortError(f"the number {number} in the source follows the sizes by no simple rule")


def _same(found: Any, wanted: Any) -> bool:
    # nnabla keeps its arguments in float32.
    return bool(
        found == wanted if type(wanted) is int else math.isclose(found, wanted, rel_tol=3e-7)
    )


def _product(number: Any, seen: Mapping[str, Any], base: Sizes, moved: Sizes) -> Formula | None:
    if not math.isfinite(number) or any(other * number <= 0 for other in seen.values()):
        return None
    powers = {
        name: round(math.log(other / number) / math.log(moved[name] / base[name]))
        for name, other in seen.items()
    }
    above = [name for name, power in powers.items() for _ in range(power)]
    below = [name for name, power in powers.items() for _ in range(-power)]
    factor = Fraction(number) * math.prod(map(base.__getitem__, below))
    factor /= math.prod(map(base.__getitem__, above))
    if type(number) is int and (below or factor.denominator != 1):
        return None

    def formula(sizes: Mapping[str, Any]) -> Any:
        result = type(number)(factor)
        for name in above:
            result = sizes[name] if type(result) is int and result == 1 else result * sizes[name]
        for name in below:
            result = result / sizes[name]
        return result

    return formula


def _sum(number: Any, seen: Mapping[str, Any], base: Sizes, moved: Sizes) -> Formula:
    slopes = {
        name: type(number)((other - number) / (moved[name] - base[name]))
        for name, other in seen.items()
    }
    offset = number - sum(slope * base[name] for name, slope in slopes.items())

    def formula(sizes: Mapping[str, Any]) -> Any:
        result = offset
        for name, slope in slopes.items():
            result = (sizes[name] if slope == 1 else sizes[name] * slope) + result
        return result

    return formula


def _shifted_product(
    number: Any, seen: Mapping[str, Any], base: Sizes, moved: Sizes
) -> Formula | None:
    if type(number) is not int or not seen:
        return None
    name, other = next(iter(seen.items()))
    whole = (other - number) // (moved[name] - base[name]) * base[name]
    offset = number - whole
    product = whole and _product(whole, {n: v - offset for n, v in seen.items()}, base, moved)
    return (lambda sizes: product(sizes) + offset) if product else None


def _with_formulas(
    graph: Graph, formulas: Mapping[int, Formula], examples: Examples, most: int | None
) -> Graph:
    """The nodes that compute the numbers go first. `most` is the largest batch to serve."""
    g = Builder()
    slots = list(enumerate(examples.signature.slots))
    sizes = {
        name: g.size(g.input(position), axis)
        for position, slot in reversed(slots)
        for axis, name in enumerate(slot.shape)
        if isinstance(name, str)
    }
    if most is not None:
        g.require(sizes[BATCH] <= most, f"batch <= {most}")
        graph.notes.append(f"the source goes another way at large batches, so {most} is the most")
    computed = {at: Ref(formula(sizes).node) for at, formula in formulas.items()}
    shift, positions = len(g.nodes), iter(range(len(_numbers(graph))))

    def adjusted(value: Any) -> Any:
        if isinstance(value, Ref):
            return Ref(value.node + shift)
        return computed.get(next(positions), value) if _is_number(value) else value

    *arguments, outputs = map_values(adjusted, _parts(graph))
    nodes = [
        replace(node, args=args, kwargs=kwargs)
        for node, (args, kwargs) in zip(graph.nodes, arguments, strict=True)
    ]
    updates = map_values(adjusted, graph.updates)
    joined = Graph([*g.nodes, *nodes], outputs, updates, graph.constants, graph.notes)
    # Adding the nodes anew merges the inputs that now stand twice.
    g = Builder()
    return g.finish(*g.inline(joined, [g.input(position) for position, _ in slots]))
