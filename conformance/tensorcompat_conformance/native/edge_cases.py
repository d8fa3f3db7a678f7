"""Further cases for a native run, aimed at classes of input that a short run seldom holds.

Each is drawn by the op's own generator, and is then moved into the class.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from tensorcompat.core.backend import Array, Shape
from tensorcompat.core.dtypes import FLOATS, INTEGERS
from tensorcompat.core.plugins import load_backend
from tensorcompat_conformance.generate import values
from tensorcompat_conformance.generate.case import Case
from tensorcompat_conformance.generate.case_stream import CaseStream, Example, _as_case
from tensorcompat_conformance.generate.catalog import Generator, catalog
from tensorcompat_conformance.generate.draw import Draw, Leaf, Option
from tensorcompat_conformance.native import arguments, failure_kinds, pairs, programs
from tensorcompat_conformance.oracle import probes
from tensorcompat_conformance.run.plan import FRAMEWORKS

Rng = np.random.Generator

# The labels by which a case tells its trial what to do with it.
AIMED = "aimed"
FIRST_ORDER, THIRD_ORDER = "first derivatives only", programs.THIRD_ORDER
EQUAL_VALUES = "equal values"

# An op's generator may never reach a class, so the search for one is cut short.
_ATTEMPTS = 300
_LONG_AXIS = 30011
_BAD_CALLS = 10
# A framework may take more calls than the definition does, but not a position out of range.
_MUST_REFUSE = (
    "each index must be from",
    "must stay within",
    "must not be 0 in a division",
    "each window must hold",
)
# The generators of ops that only move or make values, so that the values' sizes do not matter.
_MOVING = ("creation", "gathering", "indexing", "padding", "pieces", "shapes", "views")
# Their floats set the size of the result.
_SIZED_BY_FLOATS = ("arange", "interpolate", "roi_align")
# The integers that may be of any size without making the result, or a step towards it, larger.
_DISTANCES = {
    "unfold": ("step",),
    "roll": ("shifts",),
    "diagonal": ("offset",),
    **dict.fromkeys(("tril", "triu"), ("diagonal",)),
    **dict.fromkeys(("max_pool1d", "max_pool2d"), ("dilation",)),
}


@dataclass(frozen=True, kw_only=True)
class Aim:
    cases: int
    dtype: str = "float32"
    labels: tuple[str, ...] = (FIRST_ORDER,)
    ops: Callable[[str], bool] = lambda op: True
    # It is tried only if some case of the op is like this, and takes the cases that then suit it.
    needs: Callable[[Case], object] = lambda case: case.leaves
    suits: Callable[[Case], object] = lambda case: _is_small(case)
    # Whether signs are dropped, since a defect of signs would hide one of sizes.
    positive: bool = False
    long_axis: int = 1000
    # Whether a shape of high rank has no axis of size 1, which a kernel may merge away.
    full_axes: bool = False
    # What moves a case into the class. `regime` names the values, which `fill` may give instead.
    regime: str | None = None
    fill: Callable[[Rng, Shape], Array] | None = None
    layout: str | None = "plain"
    edit: Callable[[Case, Rng], Case] | None = None
    # Otherwise operands have one shape, which the most frameworks take.
    broadcasts: bool = False


class _AimedDraw(Draw):
    """The first choice is whether no tensor, the first or all are moved, so that shrinking tries
    the same call on ordinary values first.
    """

    def __init__(self, choices: bytes, op: str, aim: Aim) -> None:
        self.aim, self.reach = aim, min(choices[0], 2) if choices else 0
        super().__init__(choices[1:], op, [aim.dtype])
        self._usual = self.regime if self.regime == "small integers" else "ordinary"
        self.labels |= {AIMED, *aim.labels}
        if self.reach and (aim.regime or aim.edit):
            # This also keeps finite differences away, which suit ordinary values only.
            self.labels.add("on a bound")

    def choice(self, *options: Option) -> Option:
        drawn = super().choice(*options)
        sizing = self.aim.full_axes and self.reach and "high rank" in self.labels
        return options[0] if sizing and not self._tensors else drawn

    def long_size(self) -> int:
        super().long_size()
        return self.aim.long_axis

    def broadcastable(self, shape: Sequence[int]) -> Shape:
        return super().broadcastable(shape) if self.aim.broadcasts else tuple(shape)

    def tensor(
        self, shape: Sequence[int] | None = None, dtype: str | None = None, **options: Any
    ) -> Leaf:
        aim, own = self.aim, options.get("transform") or np.asarray

        def into_domain(x: Array) -> Any:
            return own(np.abs(x) if aim.positive else x)

        options.update(regime=self._usual, transform=into_domain)
        reached = self.reach == 2 or (self.reach == 1 and not self._tensors)
        if (regime := aim.regime) and reached and dtype in (None, aim.dtype):
            self.labels.add(regime)
            fill = aim.fill or (lambda rng, shape: values.fill(rng, shape, aim.dtype, regime))
            options["transform"] = lambda x: into_domain(np.asarray(fill(self.rng, x.shape)))
        return super().tensor(shape, dtype, **options)

    def given(self, data: Any, dtype: str | None = None, *, differentiable: bool = True) -> Leaf:
        leaf = super().given(data, dtype, differentiable=differentiable)
        forced = self.aim.layout and leaf.ndim and (self.reach or self.aim.layout == "plain")
        return replace(leaf, layout=str(self.aim.layout)) if forced else leaf


@dataclass(frozen=True)
class _AimedSource(CaseStream):
    aim: Aim

    def case(self, choices: bytes) -> Case:
        draw = _AimedDraw(choices, self.op, self.aim)
        case = _as_case(self.generator(draw), draw)
        return self.aim.edit(case, draw.rng) if self.aim.edit and draw.reach else case


def _labelled(label: str, suits: Callable[[Case], object] = lambda case: True) -> dict[str, Any]:
    """The fields of an aim at a class that the generator reaches by itself, but seldom."""
    return {
        "needs": lambda case: label in case.labels,
        "suits": lambda case: label in case.labels and suits(case),
    }


def _is_small(case: Case, least: int = 4) -> bool:
    """But not so small that nothing can go wrong."""
    sizes = [leaf.size for leaf in case.leaves]
    usual = not {"long reduction", "high rank"} & {*case.labels}
    return usual and all(sizes) and least <= max(sizes, default=least) <= 200


def _is_a_thin_image(case: Case) -> bool:
    """Axes of size 1 leave a layout ambiguous, and 4 axes have a second usual one."""
    shape = case.viewed()[0].shape if case.leaves else ()
    return _is_small(case) and len(shape) == 4 and shape.count(1) == 2


def _slices_past_an_axis(case: Case) -> bool:
    key = arguments.named(case).get("key")
    is_basic = all(type(x) in (int, slice) for x in (key if isinstance(key, tuple) else [key]))
    return is_basic and _is_small(case) and failure_kinds.FAR_SLICE in failure_kinds.traits_of(case)


def _computes(op: str) -> bool:
    return catalog()[op].valid.__module__.rpartition(".")[2] not in _MOVING


def _powers_of_ten(low: int, high: int) -> Callable[[Rng, Shape], Array]:
    def fill(rng: Rng, shape: Shape) -> Array:
        return np.asarray(rng.choice([-1, 1], shape) * 10 ** rng.uniform(low, high, shape))

    return fill


def _of_one_sign(sign: int) -> Callable[[Rng, Shape], Array]:
    return lambda rng, shape: sign * np.abs(values.FLOAT_REGIMES["large"](rng, shape))


def _all(value: float) -> Callable[[Rng, Shape], Array]:
    return lambda rng, shape: np.full(shape, value)


def _nearly_equal(rng: Rng, shape: Shape) -> Array:
    """The rounding errors of a sum of equal terms do not cancel."""
    array = np.full(shape, rng.uniform(0.1, 1))
    array.flat[:2] += rng.uniform(0.1, 1)
    return array


def _replacing(
    fits: Callable[[str, str, Any], bool], number: Callable[[Rng], float], label: str
) -> dict[str, Any]:
    """The fields of an aim that puts `number` in the place of one argument."""

    def places(case: Case) -> list[str]:
        return [name for name, x in arguments.named(case).items() if fits(case.op, name, x)]

    def edit(case: Case, rng: Rng) -> Case:
        if not (names := places(case)):
            return case
        chosen = names[rng.integers(len(names))]
        case = arguments.edited(case, lambda name, x: number(rng) if name == chosen else x)
        return replace(case, labels=[*case.labels, label])

    def suits(case: Case) -> bool:
        return label in case.labels and _is_small(case) and not _refusal(case)

    return {"needs": places, "edit": edit, "suits": suits}


def _float(number: Callable[[Rng], float], label: str) -> Aim:
    fields = _replacing(lambda op, name, x: type(x) is float, number, label)
    return Aim(cases=8, ops=lambda op: op not in _SIZED_BY_FLOATS, **fields)


def _distance(low: int, high: int) -> Aim:
    fields = _replacing(
        lambda op, name, x: name in _DISTANCES[op] and type(x) is int,
        lambda rng: int(rng.integers(low, high)),
        "large number",
    )
    return Aim(cases=4, ops=lambda op: op in _DISTANCES, **fields)


def _values(regime: str, fill: Any = None, cases: int = 2, dtype: str = "float32") -> Aim:
    return Aim(cases=cases, dtype=dtype, ops=_computes, regime=regime, fill=fill)


def _long(dtype: str) -> Aim:
    fields = {"regime": EQUAL_VALUES, "fill": _nearly_equal, **_labelled("long reduction")}
    return Aim(cases=4, dtype=dtype, long_axis=_LONG_AXIS, **fields)


def _of_rank(rank: int) -> Aim:
    fields = _labelled("high rank", lambda case: any(x.ndim == rank for x in case.leaves))
    return Aim(cases=3, full_axes=True, **fields)


_AIMS = (
    *map(_values, ("halves", "large mean")),
    *(_values(regime, cases=4) for regime in ("small integers", "wide", "NaN")),
    *(_values("infinities", _all(sign * math.inf)) for sign in (-1, 1)),
    *(_values("large", _of_one_sign(sign)) for sign in (-1, 1)),
    # Their squares or cubes leave the range of float32.
    _values("huge", _powers_of_ten(12, 31), cases=8),
    _values("minute", _powers_of_ten(-31, -12), cases=6),
    *(_values("large", cases=4, dtype=dtype) for dtype in INTEGERS),
    replace(_values("large", cases=4, dtype="int64"), positive=True),
    *map(_long, FLOATS),
    _float(lambda rng: -0.0, "negative zero"),
    _float(lambda rng: math.nan, "NaN number"),
    _float(lambda rng: float(rng.integers(100, 1000)), "large number"),
    # float32 holds no odd number of this size, and then no number at all.
    _float(lambda rng: float(rng.integers(2**24, 2**30) | 1), "large number"),
    _float(lambda rng: 10 ** float(rng.uniform(39, 300)), "large number"),
    *(_distance(*bounds) for bounds in ((2**31 - 4, 2**31), (2**62, 2**63), (-(2**63), -(2**62)))),
    *map(_of_rank, (8, 9)),
    Aim(cases=2, **_labelled("same tensor twice", _is_small)),
    Aim(cases=10, needs=_slices_past_an_axis, suits=_slices_past_an_axis),
    Aim(cases=2, layout="offset"),
    Aim(
        cases=8, layout="transposed", ops=_computes, needs=_is_a_thin_image, suits=_is_a_thin_image
    ),
    Aim(cases=4, layout="transposed", ops=_computes, labels=(THIRD_ORDER,)),
)
_ANY_OPTIONS = Aim(cases=48, labels=(), suits=lambda case: _is_small(case, 2), broadcasts=True)


def _stream(source: CaseStream, attempts: int) -> Iterator[Example]:
    for attempt in range(attempts):
        choices = hashlib.shake_128(f"{source.seed}/{attempt}".encode()).digest(256)
        yield source.example(bytes([min(1 + choices[0] % 3, 2)]) + choices[1:])


def _candidates(op: str, aim: Aim, seed: str, attempts: int) -> Iterator[Example]:
    source = _AimedSource(op, catalog()[op].valid, [aim.dtype], aim.cases, f"{seed}/{op}", aim)
    return _stream(source, attempts)


def _has_every_form(case: Case) -> bool:
    having = (name for name in FRAMEWORKS if programs.counterpart(name, case.op))
    return all(programs.call_of(case, name) is not None for name in having)


def _chosen(candidates: Iterator[Example], count: int) -> Iterator[Example]:
    """Every other one is, where there is such a one, a call that each framework has a form of."""
    skipped: list[Example] = []
    for position in range(count):
        for example in candidates:
            if position % 2 or _has_every_form(example.case):
                yield example
                break
            skipped.append(example)
        else:
            yield from skipped[: count - position]
            return


def valid_examples(op: str, dtypes: Sequence[str], seed: str) -> Iterator[Example]:
    accepted = {*dtypes} & {*catalog()[op].dtypes}
    if not accepted:
        return
    usual = replace(_ANY_OPTIONS, dtype=min(accepted, key=lambda name: (name not in FLOATS, name)))
    drawn = list(_candidates(op, usual, f"{seed}/pairs", _ATTEMPTS))
    yield from islice(pairs.covering([x for x in drawn if usual.suits(x.case)]), usual.cases)
    for number, aim in enumerate(_AIMS):
        if aim.dtype in accepted and aim.ops(op) and any(aim.needs(x.case) for x in drawn):
            candidates = _candidates(op, aim, f"{seed}/{number}", _ATTEMPTS)
            yield from _chosen((x for x in candidates if aim.suits(x.case)), aim.cases)


def invalid_examples(op: str, dtypes: Sequence[str], seed: str) -> Iterator[Example]:
    """More of the bad calls that must be refused. What one reads depends on how far it strays."""

    def drawn(generator: Generator, layout: str) -> Iterator[Example]:
        aim = Aim(cases=_BAD_CALLS, layout=layout, labels=())
        source = _AimedSource(op, generator, [aim.dtype], aim.cases, f"{seed}/{op}/{layout}", aim)
        return _stream(source, aim.cases)

    if "float32" in dtypes and "float32" in catalog()[op].dtypes:
        for generator in catalog()[op].invalid:
            if must_be_refused(_refusal(next(drawn(generator, "plain")).case)):
                yield from chain(drawn(generator, "plain"), drawn(generator, "offset"))


def _refusal(case: Case) -> str:
    return str(probes.observe(load_backend("numpy"), case, "invalid").get("message", ""))


def must_be_refused(reason: str) -> bool:
    return any(words in reason for words in _MUST_REFUSE)
