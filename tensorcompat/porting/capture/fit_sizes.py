"""For a size that the source uses as a plain number: records it at each value that a port serves.

Formulas are fitted to the numbers that change. They are trusted at no size that was not recorded.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from tensorcompat.core.errors import PortError
from tensorcompat.core.trees import map_values, values
from tensorcompat.ir.builder import Builder, Number
from tensorcompat.ir.graph import MODULE, Graph, Node, Ref
from tensorcompat.porting.source.interface import Examples, Sizes

# A number, from the variable sizes. These may be numbers or a builder's handles.
Formula = Callable[[Mapping[str, Any]], Any]
# The work is counted, not timed, so that every machine gives the same port.
_FEWEST_RECORDINGS, _MOST_RECORDINGS = 16, 256
_MOST_NODES, _MOST_ELEMENTS, _MOST_PRODUCTS = 30_000, 2**25, 2**37
# How often a sample is taken to use each weight, unless it has fewer elements, as a text has.
_USES = 128


def fitted_over_a_range(
    record: Callable[[Sizes], Graph],
    graph: Graph,
    plain: Mapping[str, str],
    examples: Examples,
    *,
    computes: bool,
) -> Graph:
    """`graph` is of `examples.sizes_above_one`. `plain` has the sizes to vary, and their lines."""
    start = examples.sizes_above_one
    base = {name: start[name] for name in start if name in plain}
    # A source that runs only at the multiples of some number is recorded only there.
    steps = {name: math.gcd(*(n - base[name] for n in examples.others[name])) for name in base}
    cause = ", and ".join(
        f"the source uses {name} as a plain number" + (f" at {line}" if line else "")
        for name, line in plain.items()
    )

    def numbers_at(sizes: Sizes) -> list[Any]:
        return _numbers(_alike(graph, record({**start, **sizes}), base, sizes))

    try:
        formulas = _fitted(_numbers(graph), numbers_at, base, steps)
    except PortError as error:
        raise PortError(f"{cause}, and {error}") from error

    def holds_at(sizes: Sizes) -> bool:
        numbers = enumerate(_numbers(graph))
        try:
            predicted = [formulas[at](sizes) if at in formulas else n for at, n in numbers]
            return all(map(_same, predicted, numbers_at(sizes)))
        except Exception:
            return False

    cost = _Cost(examples, sum(1 for _ in graph.walk()), computes)
    ranges = _widest_ranges(holds_at, base, steps, cost)
    g = Builder(examples.signature)
    if len(start) == 1 and ranges[name := next(iter(start))][0] == 2:
        # A size of 1 often takes other ops to the same result. Where no other size varies, there
        # is only one such shape, so running the source and the port decides.
        with suppress(Exception):
            if _rules(record({**start, name: 1})) <= _rules(graph):
                ranges[name] = range(2 - ranges[name].step, ranges[name].stop, ranges[name].step)
    rules = [_require_range(g, name, served) for name, served in ranges.items()]
    graph.notes.append(f"{cause}, so the port serves only {' and '.join(rules)}")
    return _with_formulas(g, graph, formulas)


def _fitted(
    numbers: list[Any], numbers_at: Callable[[Sizes], list[Any]], base: Sizes, steps: Sizes
) -> dict[int, Formula]:
    """By position, for the numbers that change. Two neighbours on one side tell their form."""

    def neighbours(name: str, step: int) -> list[tuple[Sizes, list[Any]]]:
        near = ({**base, name: base[name] + count * step} for count in (1, 2))
        return [(sizes, numbers_at(sizes)) for sizes in near]

    def either_side(name: str) -> list[tuple[Sizes, list[Any]]]:
        try:
            return neighbours(name, steps[name])
        except PortError:
            if base[name] <= 2 * steps[name]:
                raise
            return neighbours(name, -steps[name])

    recorded = {name: either_side(name) for name in base}
    moved = {name: pairs[0][0][name] for name, pairs in recorded.items()}
    trials = [(base, numbers), *itertools.chain(*recorded.values())]
    if len(base) > 1:
        trials.append((moved, numbers_at(moved)))  # It tells a product from a sum.
    formulas = {}
    for at, number in enumerate(numbers):
        wanted = [(sizes, found[at]) for sizes, found in trials]
        if any(repr(other) != repr(number) for _, other in wanted):
            seen = {name: pairs[0][1][at] for name, pairs in recorded.items()}
            formulas[at] = _formula(number, seen, base, moved, wanted)
    return formulas


class _Cost:
    """Counts the work of the recordings so far."""

    def __init__(self, examples: Examples, nodes: int, computes: bool) -> None:
        self._examples, self._nodes, self._computes = examples, nodes, computes
        self._recordings = self._elements = self._products = 0

    def affords(self, points: Iterable[Sizes]) -> bool:
        for point in points:
            sizes = self._examples.sizes_above_one | dict(point)
            shapes = [slot.shape_at(sizes) for slot in self._examples.signature.slots]
            elements = sum(map(math.prod, shapes))
            samples = next((shape[0] for shape in shapes if shape), 1)
            self._recordings += 1
            self._elements += elements
            self._products += self._examples.weight_elements * min(elements, samples * _USES)
        return self._recordings <= _FEWEST_RECORDINGS or (
            self._recordings <= _MOST_RECORDINGS
            and self._recordings * self._nodes <= _MOST_NODES
            and self._elements <= _MOST_ELEMENTS * (1 if self._computes else 8)
            and self._products * self._computes <= _MOST_PRODUCTS
        )


def _widest_ranges(
    holds_at: Callable[[Sizes], bool], base: Sizes, steps: Sizes, cost: _Cost
) -> dict[str, range]:
    """Grows a box around `base`, a face at a time, and records every point of it."""
    ranges = {name: range(base[name], base[name] + 1, steps[name]) for name in base}
    faces = [(name, sign) for name in base for sign in (-1, 1)]
    while faces:
        name, sign = faces.pop(0)
        served = ranges[name]
        size = served[0 if sign < 0 else -1] + sign * served.step
        face = itertools.product(*({**ranges, name: range(size, size + 1)}).values())
        points = [dict(zip(base, point, strict=True)) for point in face]
        if size > 0 and not cost.affords(points):
            break
        if size > 0 and all(map(holds_at, points)):
            ranges[name] = range(min(size, served[0]), max(size, served[-1]) + 1, served.step)
            faces.append((name, sign))
    return ranges


def _require_range(g: Builder, name: str, served: range) -> str:
    size, low, high = g.variable_size(name), served[0], served[-1]
    rules: dict[str, Number] = {f"{name} <= {high}": size <= high}
    if low > 1:
        rules[f"{name} >= {low}"] = size >= low
    if served.step > 1:
        rest = low % served.step
        rules[f"{name} % {served.step} == {rest}"] = g.calculate("eq", size % served.step, rest)
    for rule, condition in rules.items():
        g.require(condition, rule)
    return " and ".join(rules)


def _rules(graph: Graph) -> set[str]:
    return {node.args[1] for node in graph.nodes if node.op == "require"}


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
        return node.op, blank((node.args, node.kwargs)), node.blocks

    def whole(of: Graph) -> Any:
        # The outputs as text, since equal dicts may hold their numbers in another order.
        return [*map(outline, of.nodes)], repr(blank(of.outputs)), of.updates

    one, two = _without_modules(graph), _without_modules(other)
    if whole(one) != whole(two):
        differences = (
            f", first at {node.op} in {place.module or 'the model'}"
            for (_, node, _), (_, twin, _), (_, _, place) in zip(
                one.walk(), two.walk(), graph.walk(), strict=False
            )
            if outline(node) != outline(twin)
        )
        first = next(differences, "")
        raise PortError(f"it does other things for {base} than for {sizes}{first}")
    return other


def _without_modules(graph: Graph) -> Graph:
    """A scope's name may hold a size or a counter, and changes no result."""
    nodes = [Node(MODULE) if node.op == MODULE else node for node in graph.nodes]
    return replace(graph, nodes=nodes).pruned()


def _formula(
    number: Any, seen: Mapping[str, Any], base: Sizes, moved: Sizes, trials: list[tuple[Sizes, Any]]
) -> Formula:
    """A product of powers of the sizes, a sum of their multiples, or a product with an offset."""
    followed = {name: other for name, other in seen.items() if other != number}
    for guess in (_product, _sum, _shifted_product):
        formula = guess(number, followed, base, moved)
        if formula and all(_same(formula(sizes), wanted) for sizes, wanted in trials):
            return formula
    raise PortError(f"its number {number} follows the sizes by no simple rule")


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


def _with_formulas(g: Builder, graph: Graph, formulas: Mapping[int, Formula]) -> Graph:
    """The nodes that compute the numbers go first, after those that `g` has."""
    sizes = {name: g.variable_size(name) for name in g.variable_sizes}
    computed = {at: Ref(formula(sizes).node) for at, formula in formulas.items()}
    shift, positions = len(g.nodes), iter(range(len(_numbers(graph))))

    def adjusted(value: Any) -> Any:
        if isinstance(value, Ref):
            return Ref(value.node + shift)
        return computed.get(next(positions), value) if _is_number(value) else value

    *arguments, outputs = map_values(adjusted, _parts(graph))
    nodes = [
        Node(
            node.op,
            args,
            kwargs,
            tuple(range(b.start + shift, b.stop + shift) for b in node.blocks),
        )
        for node, (args, kwargs) in zip(graph.nodes, arguments, strict=True)
    ]
    updates = map_values(adjusted, graph.updates)
    joined = Graph([*g.nodes, *nodes], outputs, updates, graph.constants, graph.notes)
    # Adding the nodes anew merges the inputs that now stand twice.
    return Builder(g.signature).finish_with(joined)
