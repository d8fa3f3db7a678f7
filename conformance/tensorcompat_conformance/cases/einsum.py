"""Calls of einsum."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from tensorcompat_conformance.generate.catalog import cases, invalid
from tensorcompat_conformance.generate.draw import Arguments, Draw, Leaf, call
from tensorcompat_conformance.generate.values import finite

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _operand(
    d: Draw, term: str, sizes: dict[str, int], batch: tuple[int, ...], **options: Any
) -> Leaf:
    own = {label: 1 if d.one_in(10) else size for label, size in sizes.items()}
    before, ellipsis, after = term.partition("...")
    covered = d.broadcastable(batch) if ellipsis else ()
    shape = (*(own[label] for label in before), *covered, *(own[label] for label in after))
    return d.tensor(shape, d.any_dtype() if d.one_in(4) else None, **options)


def _with_ellipsis(d: Draw, term: str) -> str:
    place = d.integer(0, len(term))
    return f"{term[:place]}...{term[place:]}"


@cases("einsum")
def einsum(d: Draw) -> Arguments:
    if d.one_in(15):
        size = d.long_size()
        return call("ij,j", d.tensor((2, size)), d.tensor((size,)))
    if d.one_in(10):
        x = d.tensor([d.size()] * 2)
        return call(d.choice("ij,jk", "ij,ji->", "ij,ij->j", "ij,kl"), x, x)
    sizes = {label: d.size() for label in "ijkB"}
    batch = d.shape(max_rank=2) if d.one_in(3) else None
    terms = [
        "".join(d.choice(*sizes) for _ in range(d.choice(2, 2, 1, 3, 0)))
        for _ in range(d.choice(2, 2, 2, 1, 1, 3))
    ]
    used = sorted(set("".join(terms)))
    output = "".join(used[axis] for axis in d.axes(len(used), d.integer(0, len(used))))
    if batch is not None:
        terms = [term if d.one_in(4) else _with_ellipsis(d, term) for term in terms]
        output = output if d.one_in(4) else _with_ellipsis(d, output)
    # Whether infinity times a sum of mixed signs is NaN depends on which is done first, which
    # PyTorch leaves open. A lone operand, and the plain products above, do get infinities.
    options = {"transform": lambda x: np.where(np.isnan(x), x, finite(x))} if len(terms) > 1 else {}
    operands = [_operand(d, term, sizes, batch or (), **options) for term in terms]
    explicit = not d.one_in(4)
    if batch is None and d.one_in(5):
        *sublists, last = ([_LETTERS.index(label) for label in term] for term in (*terms, output))
        paired = [item for pair in zip(operands, sublists, strict=True) for item in pair]
        return call(*paired, *[last] * explicit)
    equation = d.choice(",", ", ").join(terms) + f"->{output}" * explicit
    return call(equation, operands) if d.one_in(6) else call(equation, *operands)


invalid(
    "einsum",
    lambda d: call(d.choice("ij,jk", "i", "ijk", "i1", "i..j", "...i...", "ii"), d.tensor((2, 3))),
    lambda d: call(d.choice("ij->k", "ij->ii", "ij->i->j", "ij-i"), d.tensor((2, 3))),
    lambda d: call(d.choice("ij,jk", "...,...j"), d.tensor((2, 3)), d.tensor((2, 3))),
    lambda d: call("ii", d.tensor(d.choice((1, 3), (3, 1)))),
    lambda d: call(d.tensor((2,)), d.choice([52], [-1], "i", 0)),
    lambda d: call("i,j", d.tensor((2,)), 2.0),
    lambda d: call("i,j,k,l,m,n", *[d.tensor((200,))] * 6),
)
