"""For frameworks that record at one shape: finds which numbers of a graph follow the sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from tensorcompat.errors import PortError
from tensorcompat.porting.axes import BATCH
from tensorcompat.porting.builder import Builder, UntranslatableError
from tensorcompat.porting.graph import Graph, Node, Ref, map_values, values
from tensorcompat.porting.source import Call, Examples, Sizes

# A number, from the variable sizes. These may be numbers or a builder's handles.
Formula = Callable[[Mapping[str, Any]], Any]
# One more recording looks for a branch on the batch, as far as these allow.
_LARGE_BATCH, _LARGE_ELEMENTS, _LARGE_PRODUCTS = 1031, 2**21, 2**35
# How often a row is taken to use each weight, unless it has fewer elements, as a short text has.
_USES = 128


class _OtherWayError(PortError):
    """Two recordings differ in more than their numbers."""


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
    base_call = examples.call(mode, base)
    graph = record_at(base_call)

    def numbers_at(sizes: Sizes) -> list[Any]:
        return _numbers(_alike(graph, record_at(examples.call(mode, sizes)), base, sizes))

    varied = {name: numbers_at({**base, name: moved[name]}) for name in base}
    formulas: dict[int, Formula] = {}
    for at, (number, proven) in enumerate(zip(_numbers(graph), numbers_at(proof), strict=True)):
        seen = {name: numbers[at] for name, numbers in varied.items()}
        if any(repr(other) != repr(number) for other in (*seen.values(), proven)):
            formulas[at] = _formula(number, seen, base, moved, (proof, proven))

    def predicted(sizes: Sizes) -> list[Any]:
        numbers = enumerate(_numbers(graph))
        return [formulas[at](sizes) if at in formulas else number for at, number in numbers]

    if BATCH in base:
        tried = max(*usable[BATCH][:3], examples.sizes[BATCH])
        large = {**base, BATCH: _large_batch(base_call, base[BATCH], examples.weight_elements)}
        if large[BATCH] > tried and (fault := _fault_at(large, numbers_at, predicted(large))):
            graph.notes.append(f"at a batch of {large[BATCH]} {fault}, so {tried} is the most")
            return _with_formulas(graph, formulas, examples, tried)
    return _with_formulas(graph, formulas, examples, None)


def _large_batch(call: Call, batch: int, weight_elements: int) -> int:
    """As many rows as take a few seconds, by a count, so that every machine gives the same port."""
    row = max(sum(array.size for array in call.arrays) // batch, 1)
    products = max(weight_elements, 1) * min(row, _USES)
    return min(_LARGE_BATCH, _LARGE_ELEMENTS // row, _LARGE_PRODUCTS // products)


def _fault_at(sizes: Sizes, numbers_at: Callable[[Sizes], list[Any]], predicted: list[Any]) -> str:
    """Why the graph does not serve these sizes, or nothing if it does."""
    try:
        holds = all(map(_same, predicted, numbers_at(sizes)))
    except (_OtherWayError, UntranslatableError):
        holds = False
    except Exception as error:
        reason = str(error).partition("\n")[0]
        return f"recording the source fails ({type(error).__name__}: {reason})"
    return "" if holds else "the source goes another way"


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _parts(graph: Graph) -> list[Any]:
    return [*((node.args, node.kwargs) for node in graph.nodes), graph.outputs]


def _numbers(graph: Graph) -> list[Any]:
    return [value for value in values(_parts(graph)) if _is_number(value)]


def _alike(graph: Graph, other: Graph, base: Sizes, sizes: Sizes) -> Graph:
    """`other`, if it differs in nothing but its numbers."""

    def blank(tree: Any) -> Any:
        return map_values(lambda value: type(value) if _is_number(value) else value, tree)

    def outline(node: Node) -> Any:
        return node.op, blank((node.args, node.kwargs)), node.regions

    def results(of: Graph) -> Any:
        # As text, since equal dicts may hold their numbers in another order.
        return len(of.nodes), repr(blank(of.outputs)), of.updates

    pairs = zip(graph.nodes, other.nodes, strict=False)
    different = next((node for node, twin in pairs if outline(node) != outline(twin)), None)
    if different or results(graph) != results(other):
        place = (
            f", first at {different.op} in {different.module or 'the model'}" if different else ""
        )
        raise _OtherWayError(f"the source does other things for {base} than for {sizes}{place}")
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
    is_close = type(wanted) is float and math.isclose(found, wanted, rel_tol=3e-7)
    return is_close or found == wanted or repr(found) == repr(wanted) == "nan"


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
