"""Each op's shape rule, on the calls that the conformance suite generates."""

import numpy as np
import pytest

from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.ir.builtins import arguments_of
from tensorcompat.ir.graph import Node, map_values
from tensorcompat.ir.sizes.shape_rules import RULES, Dims
from tensorcompat_conformance.generate.case import view
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog

SHAPED_BY_VALUES = ("getitem", "one_hot")


def as_dims(x):
    return Dims(x.shape, may_be_mask=x.dtype == bool) if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("op", sorted(OPS.keys() & RULES.keys()))
def test_a_rule_gives_the_shapes_of_the_results(op):
    compared = 0
    for case in valid_cases(op, catalog()[op].dtypes[:1], 20, "shapes").cases():
        seen = [np.asarray(view(x, how)) for x, how in zip(case.leaves, case.layouts, strict=True)]
        args, kwargs = case.arguments(seen, "numpy")
        results = OPS[op].function(*args, **kwargs)
        found = RULES[op](**map_values(as_dims, arguments_of(Node(op, tuple(args), kwargs))))
        if found is not None or op not in SHAPED_BY_VALUES:
            shapes = [x.shape for x in trees.leaves(results)]
            assert [x.shape for x in trees.leaves(found)] == shapes, (case.args, case.kwargs)
            compared += 1
    assert compared
