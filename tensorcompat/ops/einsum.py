"""Einstein summation."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorcompat import ops
from tensorcompat.core import checks, dtypes, trees
from tensorcompat.core.backend import Array, Tensor
from tensorcompat.core.dispatch import op
from tensorcompat.core.errors import ArgumentError
from tensorcompat.core.kernel import composite
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ops.operands import cast, dtype_of
from tensorcompat.ops.result_types import broadcast_shape, summed_dtype, widest_dtype

__all__ = ["einsum"]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def _einsum_reference(equation: Any, *operands: Any) -> Array:
    if isinstance(equation, str):
        arrays = operands[0] if isinstance(operands[0], (tuple, list)) else operands
        inputs, arrow, output = equation.replace(" ", "").partition("->")
        # NumPy does not sum over an ellipsis that the output leaves out.
        sums_ellipsis = bool(arrow) and "..." not in output
        summed = np.einsum(inputs + arrow + "..." * sums_ellipsis + output, *arrays)
        out = (
            summed.sum(tuple(range(summed.ndim - len(output))), summed.dtype)
            if sums_ellipsis
            else summed
        )
        terms = inputs.split(",")
    else:
        given = (equation, *operands)
        terms = [_numpy_term(sublist) for sublist in given[1::2]]
        output = "->" + _numpy_term(given[-1]) if len(given) % 2 else ""
        return _einsum_reference(",".join(terms) + output, *given[:-1:2])
    if len(arrays) == 1 and out.dtype == np.bool_:
        repeats = sum(terms[0].count(letter) - 1 for letter in set(terms[0]) - {"."})
        if out.ndim < arrays[0].ndim - repeats:
            return _einsum_reference(equation, arrays[0].astype(np.int64))
    return np.asarray(out)


def _numpy_term(sublist: Sequence[Any]) -> str:
    return "".join("..." if label is ... else _LETTERS[label] for label in sublist)


def _einsum_type(equation: Any, operands: Any) -> TensorType:
    if not isinstance(equation, str):  # Each operand comes before a list of its labels.
        parts = (equation, *operands)
        lists = [part for part in parts if not isinstance(part, TensorType)]
        terms = ["".join("." if n is ... else chr(ord("A") + n) for n in part) for part in lists]
        operands = [part for part in parts if isinstance(part, TensorType)]
        equation = "->".join([",".join(terms[: len(operands)]), *terms[len(operands) :]])
    operands = trees.leaves(operands)
    given, arrow, wanted = equation.replace(" ", "").replace("...", ".").partition("->")
    sizes: dict[str, tuple[Any, ...]] = {".": ()}
    for labels, x in zip(given.split(","), operands, strict=True):
        at = 0
        for label in labels:
            count = x.ndim - len(labels) + 1 if label == "." else 1
            sizes[label] = broadcast_shape(sizes.get(label, ()), x.shape[at : at + count])
            at += count
    if not arrow:
        wanted = "." + "".join(sorted(n for n in sizes if n != "." and given.count(n) == 1))
    out = TensorType(widest_dtype(*operands), (size for label in wanted for size in sizes[label]))
    is_sum = len(operands) == 1 and out.ndim < sum(map(len, sizes.values()))
    return out.with_dtype(summed_dtype(out.dtype)) if is_sum else out


@op(_einsum_reference, result=_einsum_type, aliases="any")
def einsum(equation: Any, /, *operands: Any) -> Tensor:
    """Multiplies the operands, and sums over each label that the result does not have.

    The operands may come in one list, or each before a list of its labels as integers from 0 to
    51. Their dtypes promote, and a sum over one lone operand of integers or bools gives int64.
    The order of sums and products is not defined, which can decide between infinity and NaN.

    >>> tc.einsum("ij,j->i", tc.asarray([[1, 2], [3, 4]]), tc.asarray([1, 1]))
    array([3, 7])
    """
    if not isinstance(equation, str):
        equation, operands = _from_sublists((equation, *operands))
    elif len(operands) == 1 and isinstance(operands[0], (tuple, list)):
        operands = tuple(operands[0])
    if not operands:
        raise ArgumentError("there must be at least one operand; got none")
    named = {f"operands[{position}]": x for position, x in enumerate(operands)}
    dtype = dtypes.result_type([checks.tensor(x, name) for name, x in named.items()])
    checks.tensors(**named)
    terms, output = _parse(equation, [len(x.shape) for x in operands])
    sizes = _label_sizes(terms, operands)
    if len(operands) == 1 and len(output) < len(sizes) and not dtypes.is_float(dtype):
        dtype = "int64"
    working = "int64" if dtype == "bool" else dtype
    checks.allocatable([sizes[label] for label in output], operands[0], working)
    out = _einsum(*[cast(x, working) for x in operands], terms=terms, output=output)
    if any(size == 0 for size in sizes.values()):
        # The sum has no terms, so a NaN in one operand must not show.
        out = ops.where(ops.zeros((), dtype="bool", like=out), out, 0)
    return cast(out, dtype)


def _from_sublists(given: Sequence[Any]) -> tuple[str, tuple[Tensor, ...]]:
    if len(given) < 2:
        raise ArgumentError(f"equation must be a string; got {checks.describe(given[0])}")
    checks.tensor(given[0], "the first argument, if it is no equation,")
    inputs = ",".join([_spelled(sublist) for sublist in given[1::2]])
    output = "->" + _spelled(given[-1]) if len(given) % 2 else ""
    return inputs + output, tuple(given[:-1:2])


def _spelled(sublist: Any) -> str:
    if not isinstance(sublist, (tuple, list)) or not all(
        label is ... or (checks.is_integer(label) and 0 <= label < len(_LETTERS))
        for label in sublist
    ):
        raise ArgumentError(
            f"a list of labels must hold integers from 0 to 51; got {checks.describe(sublist)}"
        )
    return "".join(["..." if label is ... else _LETTERS[label] for label in sublist])


def _parse(equation: str, ranks: Sequence[int]) -> tuple[tuple[str, ...], str]:
    """A letter for each axis of each operand and of the result. Ellipses get unused letters."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ArgumentError(f"{equation!r} needs {len(terms)} operands; got {len(ranks)}")
    for term in (*terms, output):
        if any(label not in _LETTERS for label in term.replace("...", "", 1)):
            raise ArgumentError(f"a term may hold letters and one ellipsis; got {term!r}")
    covered = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, rank, count in zip(terms, ranks, covered, strict=True):
        if count < 0 or (count > 0 and "..." not in term):
            raise ArgumentError(f"the term {term!r} does not fit an operand with {rank} axes")
    spare = "".join([letter for letter in _LETTERS if letter not in inputs])
    if max(covered) > len(spare):
        raise ArgumentError(f"there may be {len(_LETTERS)} different axes at most; got more")
    batch = spare[: max(covered)]
    if not arrow:
        output = "..." + "".join([letter for letter in _LETTERS if inputs.count(letter) == 1])
    if any(label not in inputs or output.count(label) > 1 for label in output.replace("...", "")):
        raise ArgumentError(
            f"each label of the result must be an operand's, and appear once; got {equation!r}"
        )
    spelled = [
        term.replace("...", batch[len(batch) - count :])
        for term, count in zip(terms, covered, strict=True)
    ]
    return tuple(spelled), output.replace("...", batch)


def _label_sizes(terms: Sequence[str], operands: Sequence[Tensor]) -> dict[str, int]:
    """Between operands a size of 1 broadcasts. Within one, the sizes of a label must be equal."""
    sizes: dict[str, int] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            if label not in sizes or sizes[label] == 1:
                sizes[label] = size
            if size != x.shape[term.index(label)] or (size != 1 and size != sizes[label]):
                shapes = " and ".join([str(tuple(x.shape)) for x in operands])
                raise ArgumentError(f"axes with one label must agree in size; got {shapes}")
    return sizes


class _Factor(NamedTuple):
    """A tensor, and a different label for each of its axes."""

    tensor: Tensor
    labels: str

    def sizes(self, labels: str) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: str) -> Tensor:
        """The tensor with one axis for each group of labels."""
        order = [self.labels.index(label) for label in "".join(groups)]
        shape = [math.prod(self.sizes(group)) for group in groups]
        return ops.reshape(ops.permute(self.tensor, order), shape)

    def summed_to(self, needed: str) -> _Factor:
        dims = [dim for dim, label in enumerate(self.labels) if label not in needed]
        if not dims:
            return self
        total = ops.sum(self.tensor, dims, dtype=dtype_of(self.tensor))
        return _Factor(total, _among(self.labels, needed))


def _among(labels: str, others: str, *, present: bool = True) -> str:
    return "".join(label for label in labels if (label in others) == present)


def _factor(x: Tensor, term: str, sizes: dict[str, int]) -> _Factor:
    """Takes the diagonal of each repeated label, and drops each axis that broadcasts."""
    for label in dict.fromkeys(term):
        while term.count(label) > 1:
            x = ops.diagonal(x, 0, term.index(label), term.rindex(label))
            term = "".join(term.rsplit(label, 1)).replace(label, "", 1) + label
    kept = "".join(label for label, size in zip(term, x.shape, strict=True) if size == sizes[label])
    return _Factor(ops.reshape(x, [sizes[label] for label in kept]), kept)


def _product(a: _Factor, b: _Factor, needed: str) -> _Factor:
    a, b = a.summed_to(needed + b.labels), b.summed_to(needed + a.labels)
    shared = _among(a.labels, b.labels)
    batch, inner = _among(shared, needed), _among(shared, needed, present=False)
    rows, columns = (_among(factor.labels, shared, present=False) for factor in (a, b))
    multiply = ops.matmul if inner else ops.mul
    lead = (batch,) if batch else ()
    out = multiply(a.grouped(*lead, rows, inner), b.grouped(*lead, inner, columns))
    return _Factor(
        ops.reshape(out, a.sizes(batch + rows) + b.sizes(columns)), batch + rows + columns
    )


def _needed_after(pair: tuple[int, int], factors: Sequence[_Factor], output: str) -> str:
    return output + "".join(x.labels for place, x in enumerate(factors) if place not in pair)


def _product_size(
    factors: Sequence[_Factor], output: str, sizes: dict[str, int], pair: tuple[int, int]
) -> int:
    labels = factors[pair[0]].labels + factors[pair[1]].labels
    return math.prod(
        sizes[label] for label in set(labels) & set(_needed_after(pair, factors, output))
    )


@composite
def _einsum(*operands: Tensor, terms: tuple[str, ...], output: str) -> Tensor:
    """Each term has a letter for each axis. The pair with the smallest product goes first."""
    sizes = _label_sizes(terms, operands)
    factors = [_factor(x, term, sizes) for x, term in zip(operands, terms, strict=True)]
    while len(factors) > 1:
        pairs = itertools.combinations(range(len(factors)), 2)
        pair = min(pairs, key=functools.partial(_product_size, factors, output, sizes))
        needed = _needed_after(pair, factors, output)
        second = factors.pop(pair[1])
        factors[pair[0]] = _product(factors[pair[0]], second, needed)
    return factors[0].summed_to(output).grouped(*output)
