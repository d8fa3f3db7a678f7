"""What each op declares about itself, on the calls that the conformance suite generates."""

import numpy as np
import pytest

from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builtins import arguments_of, result_type
from tensorcompat.ir.graph import Node
from tensorcompat_conformance.generate.case import view
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog

SHAPED_BY_VALUES = ("getitem", "one_hot")


def type_of(x):
    return TensorType(x.dtype.name, x.shape) if isinstance(x, np.ndarray) else x


@pytest.mark.parametrize("op", sorted(OPS))
def test_a_rule_gives_the_types_of_the_results(op):
    compared = 0
    for case in valid_cases(op, catalog()[op].dtypes, 20, "shapes").cases():
        seen = [np.asarray(view(x, how)) for x, how in zip(case.leaves, case.layouts, strict=True)]
        args, kwargs = case.arguments(seen, "numpy")
        results = OPS[op].function(*args, **kwargs)
        found = result_type(
            op, trees.map_values(type_of, arguments_of(Node(op, tuple(args), kwargs)))
        )
        pairs = zip(trees.matching_leaves(found, results), trees.leaves(results), strict=True)
        for stated, x in pairs:
            if op in SHAPED_BY_VALUES:
                sizes = zip(stated.shape, x.shape, strict=True)
                stated = stated.with_shape(actual if n is None else n for n, actual in sizes)
            assert stated == type_of(x), (case.args, case.kwargs)
            compared += 1
    assert compared
