"""What each op declares about itself, on the calls that the conformance suite generates."""

import functools
import inspect
import itertools
from collections import Counter

import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS, find_backend
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.core.plugins import load_backend
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builtins import (
    CREATING,
    FACTS,
    FUNCTIONS,
    arguments_of,
    is_random,
    result_type,
)
from tensorcompat.ir.graph import Node
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat_conformance.generate.case import view
from tensorcompat_conformance.generate.case_stream import valid_cases

SHAPED_BY_VALUES = (
    "bincount",
    "nms",
    "nonzero",
    "repeat_interleave",
    "unique",
    "unique_consecutive",
    "getitem",
    "one_hot",
)


@functools.cache
def cases_of(op):
    found = list(valid_cases(op, DTYPES, 20, "shapes").cases())
    assert found
    return found


def calls(op, backend="numpy"):
    for case in cases_of(op):
        leaves = (tc.asarray(x, backend) for x in case.leaves)
        seen = [view(x, how) for x, how in zip(leaves, case.layouts, strict=True)]
        args, kwargs = case.arguments(
            [*map(np.asarray, seen)] if backend == "numpy" else seen, backend
        )
        yield Node(op, tuple(args), kwargs)


def run(call):
    return FUNCTIONS[call.op](*call.args, **call.kwargs)


def tensors_in(tree):
    return [x for x in trees.leaves(tree) if find_backend(x)]


def type_of(x):
    return TensorType(x.dtype.name, x.shape) if isinstance(x, np.ndarray) else x


def ops_that(test):
    return pytest.mark.parametrize("op", sorted(op for op in OPS if test(FACTS[op])))


def check_type(call):
    found = result_type(call.op, trees.map_values(type_of, arguments_of(call)))
    results = run(call)
    for stated, x in zip(trees.matching_leaves(found, results), trees.leaves(results), strict=True):
        if call.op in SHAPED_BY_VALUES:
            sizes = zip(stated.shape, x.shape, strict=True)
            stated = stated.with_shape(actual if n is None else n for n, actual in sizes)
        assert stated == type_of(x), call


@ops_that(lambda facts: facts.result)
def test_a_rule_gives_the_types_of_the_results(op):
    for call in calls(op):
        check_type(call)


def test_the_types_of_the_functions_that_are_no_ops():
    x, statistic = np.ones((2, 3, 4)), np.ones((1, 3), "float32")
    for call in (
        Node("uniform", ((2, 3),), {"like": x}),
        Node("normal", ((),), {"like": x}),
        Node("item", (tc.sort(x), 1)),
        Node("size", (x, 1)),
        Node("size.floordiv", (7, 2)),
        Node("running_statistics", (x, statistic, statistic, 0.1)),
        Node("interpolate_exactly", (x,), {"scale_factor": 1.5}),
    ):
        check_type(call)


def test_an_unknown_dtype_stays_unknown_and_may_be_a_mask():
    x, unknown = TensorType("float32", (4, 3)), TensorType(None, (4,))
    assert result_type("mul", {"x": unknown, "other": 2.0}) == unknown
    assert result_type("eq", {"x": unknown, "other": 2.0}) == TensorType("bool", (4,))
    assert result_type("getitem", {"x": x, "key": unknown}) is None


def memory_of(x):
    backend = tc.backend_of(x)
    return x if backend == "numpy" else x.d if backend == "nnabla" else x.numpy()


def check_memory(call):
    aliases, arguments = FACTS[call.op].aliases, list(arguments_of(call).values())
    apart = tensors_in(arguments[1:] if aliases == "first" else arguments)
    for result in tensors_in(run(call)):
        assert not any(np.shares_memory(memory_of(result), memory_of(x)) for x in apart), call
        apart += [result] * (aliases == "none")


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@ops_that(lambda facts: facts.aliases != "any")
def test_a_result_shares_no_memory_but_that_declared(op, backend):
    for call in calls(op, backend):
        check_memory(call)


@pytest.mark.parametrize("backend", ["numpy", "torch", "oneflow", "nnabla"])
def test_a_call_that_changes_no_value_still_gives_new_memory(backend):
    """Few generated calls are like this."""
    x, scalar = tc.ones(1, 1, 2, backend=backend), tc.ones((), backend=backend)
    image, mask = tc.ones(1, 1, 2, 2, like=x), tc.eq(x, 0)
    assert np.shares_memory(memory_of(x), memory_of(x))
    idle = {
        "add sub": [(x, 0)],
        "mul div pow": [(x, 1)],
        "sum mean prod amax amin logsumexp": [(x, 0), (x, 0, True), (scalar, 0)],
        "any all": [(mask, ()), (mask, 0, True)],
        "clamp": [(x, -np.inf, np.inf)],
        "masked_fill": [(x, mask, 0)],
        "leaky_relu": [(x, 1.0)],
        "tril": [(x, 5)],
        "triu": [(x, -5)],
        "max_pool1d avg_pool1d": [(x, 1)],
        "max_pool2d avg_pool2d": [(image, 1)],
        "max_pool3d avg_pool3d": [(image, 1)],
        "adaptive_avg_pool3d adaptive_max_pool3d": [(image, (1, 2, 2))],
        "max_unpool1d": [(x, tc.reshape(tc.arange(2, like=x), (1, 1, 2)), 1)],
        "adaptive_avg_pool1d adaptive_max_pool1d": [(x, 2)],
        "adaptive_avg_pool2d adaptive_max_pool2d": [(image, 2)],
        "index_select": [(x, 0, tc.zeros(1, dtype="int64", like=x))],
        "gru": [(x, None, [tc.ones(6, 2, like=x)] * 2)],
        "lstm": [(x, None, [tc.ones(8, 2, like=x)] * 2)],
    }
    for ops, arguments in idle.items():
        for op, args in itertools.product(ops.split(), arguments):
            check_memory(Node(op, args))


@ops_that(lambda facts: facts.moves)
def test_an_op_that_moves_elements_makes_no_others(op):
    rng = np.random.default_rng(0)

    def elements(tree):
        return Counter(value for x in tensors_in(tree) for value in x.ravel().tolist())

    for call in calls(op):
        first = trees.map_leaves(lambda x: np.asarray(rng.random(x.shape)), call.args[0])
        given, found = (
            elements(first),
            elements(run(Node(op, (first, *call.args[1:]), call.kwargs))),
        )
        assert found == given if FACTS[op].moves == "reorders" else found.keys() <= given.keys()


def test_exactly_the_functions_that_take_only_like_create():
    def has_no_input(function):
        parameters = inspect.signature(function).parameters
        return "like" in parameters and "x" not in parameters

    assert {op for op, function in FUNCTIONS.items() if has_no_input(function)} == CREATING


def test_a_size_is_set_by_arguments_that_exist():
    for op, facts in FACTS.items():
        named = {*facts.sized_by, *facts.padded_by}
        assert named <= inspect.signature(FUNCTIONS[op]).parameters.keys(), op


@ops_that(lambda facts: True)
def test_a_call_that_is_not_random_draws_nothing(op, monkeypatch):
    monkeypatch.setitem(load_backend("numpy").kernels, "uniform", lambda *_, **__: pytest.fail(op))
    for call in calls(op):
        if not is_random(call):
            run(call)


def random_calls():
    """The generated cases have certain results, so none of them draws."""
    x = np.random.default_rng(0).random((5, 2, 4), "float32")
    yield Node("uniform", ((9,),), {"like": x})
    yield Node("normal", ((9,),), {"like": x})
    yield Node("dropout", (x,))
    for op, args in (("rand", (9,)), ("randn", (9,)), ("randint", (99, (9,))), ("randperm", (9,))):
        yield Node(op, args)
    yield from (Node(op, (x,)) for op in ("rand_like", "randn_like"))
    yield Node("multinomial", (x.ravel(), 9))
    yield Node("scaled_dot_product_attention", (x, x, x), {"dropout_p": 0.5})
    for op, gates in (("gru", 3), ("lstm", 4)):
        weights = [np.full((gates * 4, 4), 0.1, "float32")] * 4
        yield Node(op, (x, None, weights), {"num_layers": 2, "dropout": 0.5, "training": True})


def test_a_call_without_its_dropout_is_not_random():
    switched = [call for call in random_calls() if isinstance(FACTS[call.op].without_dropout, dict)]
    assert len(switched) == 3
    for call in switched:
        kwargs = call.kwargs | FACTS[call.op].without_dropout
        assert not is_random(Node(call.op, call.args, kwargs))


def test_a_random_call_differs_each_time_unless_it_is_given_its_draws():
    def are_equal(*results):
        return all(map(np.array_equal, *map(trees.leaves, results)))

    def seeded(call, seed):
        return Draws(seed).substitutes()[call.op](*call.args, **call.kwargs)

    assert {call.op for call in random_calls()} == {op for op in FACTS if FACTS[op].is_random}
    tc.manual_seed(0)
    for call in random_calls():
        assert is_random(call) and not are_equal(run(call), run(call))
        assert are_equal(seeded(call, 1), seeded(call, 1))
        assert not are_equal(seeded(call, 1), seeded(call, 2))
