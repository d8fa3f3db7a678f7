"""A derived type holds at every size that the graph accepts, and deriving it refuses none."""

import numpy as np
import pytest

import tensorcompat as tc
from support.graphs import assert_types_hold
from support.written_models import host_of, noise, tagger, tagger_inputs
from tensorcompat.core.sizes.printing import text_of
from tensorcompat.core.sizes.symbolic import SymbolicNumber
from tensorcompat.core.sizes.tracker import SizeTracker
from tensorcompat.ir.builder import Builder, Size, UntranslatableError
from tensorcompat.ir.signature import Signature, Slot
from tensorcompat.ir.types import types_of

SIGNATURE = Signature((), {}, 0, (Slot("x", "float32", ("n", 6)), Slot("y", "int64", ("m", 1))))


def stated(write, example=3):
    g = Builder(SIGNATURE)
    graph = g.finish(write(g, g.input(0), g.input(1)))
    found = types_of(graph, SIGNATURE, {}, {"n": example, "m": example})[graph.outputs.node]
    return found and f"{found.dtype} ({', '.join(map(text_of, found.shape))})"


def requiring(relation, other, write):
    def with_rule(g, x, y):
        g.require(g.call(f"size.{relation}", g.size(x, 0), other(g, y)), "a rule")
        return write(g, x, y)

    return with_rule


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda g, x, y: g.cat([g.gt(g.sum(x, 1, True), 0), y]), "int64 (n + m, 1)"),
        (lambda g, x, y: g.reshape(x, (-1, 2)), "float32 (3 * n, 2)"),
        # Either may be 1, though they are equal in the example.
        (lambda g, x, y: x + y, "float32 (None, 6)"),
        (requiring("eq", lambda g, y: g.size(y, 0), lambda g, x, y: y + x), "float32 (m, 6)"),
        (lambda g, x, y: g.squeeze(x), None),
        (requiring("ne", lambda g, y: 1, lambda g, x, y: g.squeeze(x)), "float32 (n, 6)"),
        # It counts from the end where m is under 3.
        (lambda g, x, y: g.getitem(x, slice(g.size(y, 0) - 3)), "float32 (None, 6)"),
        (lambda g, x, y: g.item(g.split(x, 2), 1), "float32 (None, None)"),
        (lambda g, x, y: g.sin(g.getitem(x, g.gt(g.sum(x, 1), 0))), "float32 (None, 6)"),
        (lambda g, x, y: g.sum(g.one_hot(y), -1), "int64 (m, 1)"),
    ],
)
def test_only_what_holds_at_all_sizes_is_stated(write, expected):
    assert stated(write) == stated(write, example=4) == expected


def test_a_value_knows_its_type_while_the_graph_is_written():
    g = Builder(SIGNATURE)
    weight = g.declare(g.weight("w"), (4, 6), "float32")
    y = g.argmax(g.linear(g.input(0) + g.input(1), weight), 1, True)
    assert (y.dtype, y.ndim, type(y.shape[0]), y.shape[1]) == ("int64", 2, Size, 1)
    assert not any(node.op == "require" for node in g.finish(y).nodes)
    with pytest.raises(UntranslatableError, match="rank"):
        _ = g.squeeze(y).ndim


def test_asking_for_a_type_adds_no_guard_to_a_recording():
    tracker = SizeTracker({"n": 3, "m": 5}, plain=["m"])
    g = Builder(SIGNATURE, tracker)
    x, y = g.input(0), g.input(1)
    picked = g.getitem(x, g.gt(g.sum(x, 1), 0)) + x
    assert (type(x.shape[0]), y.shape, picked.shape[1]) == (SymbolicNumber, (5, 1), 6)
    assert not [*tracker.guards()] and not tracker.specialized


def test_every_value_of_a_model_has_its_type_at_other_sizes():
    model = tc.capture(*tagger())
    for mode in ("eval", "train"):
        for sizes in ((2, 5), (3, 9), (1, 2)):
            assert assert_types_hold(model, mode, tagger_inputs("numpy", *sizes)) == []


def test_a_size_that_values_decide_is_unknown():
    host = host_of(lambda self, x: tc.sum(tc.exp(tc.getitem(x, tc.gt(tc.sum(x, 1), 0))), 0))
    model = tc.capture(host, (noise(8, 3),))
    for x in (noise(5, 3), -np.ones((2, 3), "float32")):
        assert assert_types_hold(model, "eval", [x]) == ["getitem", "exp"]


def test_a_wrong_keyword_names_the_op():
    g = Builder()
    with pytest.raises(TypeError, match=r"the op 'sum'.*'axis'"):
        g.sum(g.input(0), axis=1)
