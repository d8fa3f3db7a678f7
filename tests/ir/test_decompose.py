"""An op that an emitter lacks becomes the ops of its definition, at every size, or is refused."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorcompat as tc
from support.written_models import noise
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.core.tensor_type import TensorType
from tensorcompat.ir.builder import Builder
from tensorcompat.ir.builtins import FUNCTIONS, PLACING, is_random
from tensorcompat.ir.definitions import DefinitionRun, TypedTensor
from tensorcompat.ir.graph import MODULE, RECOMPUTE
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.ir.passes.decompose import decomposed
from tensorcompat.ir.program import Program
from tensorcompat.ir.signature import Signature, Slot
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def without(ops, write, *slots):
    """The graph that `write` makes, and that graph without `ops`."""
    signature = Signature((), {}, 0, tuple(Slot("x", *slot) for slot in slots))
    g = Builder(signature)
    graph = g.finish(write(g, *map(g.input, range(len(slots)))))
    other = decomposed(Program(signature, {"eval": graph}), {}, FUNCTIONS.keys() - ops).graph(
        "eval"
    )
    assert not ops & {node.op for node in other.nodes}
    return graph, other


def observed(graph, arrays):
    """The results, then the gradients of the float inputs."""
    wrt = [at for at, x in enumerate(arrays) if x.dtype.kind == "f"]

    def run(*chosen):
        inputs = dict(enumerate(arrays)) | dict(zip(wrt, chosen, strict=True))
        given = {"input": inputs, "constant": graph.constants}
        context = Context(lambda op, name: given[op][name], np.zeros(()))
        return trees.leaves(Interpreter(graph).run(context)[0])

    def floats(*chosen):
        return [y for y in run(*chosen) if tc.dtype_of(y).startswith("float")]

    chosen = [arrays[at] for at in wrt]
    if not (wrt and floats(*chosen)):
        return run(*chosen)
    outputs, pullback = tc.vjp(floats, *chosen)
    cotangents = [np.asarray(noise(y.size).reshape(y.shape), y.dtype) for y in outputs]
    return [*run(*chosen), *pullback(cotangents)]


def assert_same(graph, other, arrays):
    for found, expected in zip(observed(other, arrays), observed(graph, arrays), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_each_op_is_decomposed_rightly_or_refused_by_name():
    done = set()
    for op in sorted(OPS):
        dtypes = [dtype for dtype in catalog()[op].dtypes if dtype in ("float64", "int64")]
        source, choices = valid_cases(op, dtypes or DTYPES, 3, ""), random.Random(0)
        for case in (source.case(choices.randbytes(256)) for _ in range(3)):
            arrays = case.viewed()
            if not all(x.size < 500 and np.abs(x).max(initial=0) < 1e4 for x in arrays):
                continue

            def write(g, *inputs, op=op, case=case):
                args, kwargs = case.arguments(inputs, None)
                return g.call(op, *args, **{k: v for k, v in kwargs.items() if k not in PLACING})

            try:
                graph, other = without({op}, write, *((x.dtype.name, x.shape) for x in arrays))
            except tc.PortError as error:
                assert str(error).startswith(f"{op} cannot be written")
                assert "object" not in str(error)
                continue
            if not any(map(is_random, graph.nodes)):
                assert_same(graph, other, arrays)
                done.add(op)
    # The rest are primitives, or have gradient rules of their own.
    assert len(done) >= 90


@pytest.mark.parametrize(
    ("ops", "write"),
    [
        ({"hardswish"}, lambda g, x: g.hardswish(x)),
        ({"gelu", "softmax"}, lambda g, x: g.softmax(g.gelu(x, "tanh"), 1)),
        ({"mean"}, lambda g, x: g.mean(g.cat([x, x], 1), (0, 1))),
        ({"layer_norm", "mean"}, lambda g, x: g.layer_norm(x, (6,))),
        ({"flatten"}, lambda g, x: g.flatten(g.getitem(x, g.gt(g.sum(x, (1, 2)), 0)))),
        ({"glu"}, lambda g, x: g.glu(x)),
        ({"unbind"}, lambda g, x: g.items(g.unbind(x, 2), 6)[1:3]),
        ({"ones"}, lambda g, x: g.ones(g.size(x, 1) + 1, 2)),
    ],
)
def test_it_holds_at_every_size(ops, write):
    graph, other = without(ops, write, ("float32", ("n", "m", 6)))
    for sizes in [(1, 1), (1, 4), (3, 1), (2, 5), (64, 3)]:
        assert_same(graph, other, [noise(*sizes, 6)])


def test_sizes_that_the_op_refuses_stay_refused():
    slots = ("float32", ("n", 3)), ("float32", ("m", 3))
    graph, other = without({"cross_entropy"}, lambda g, x, y: g.cross_entropy(x, y), *slots)
    assert_same(graph, other, [noise(4, 3), noise(4, 3, seed=1)])
    for either in (graph, other):
        with pytest.raises(tc.ArgumentError, match="cross_entropy"):
            observed(either, [noise(4, 3), noise(2, 3)])


def test_an_operand_of_unknown_type_gives_a_result_of_unknown_type():
    run = DefinitionRun({"add"})
    known, unknown = (TypedTensor(run, None, x) for x in (TensorType("float32", [3]), None))
    assert run.call("add", (known, known), {}).type == known.type
    assert run.call("add", (known, unknown), {}).type is None


def test_a_definition_may_pick_a_result_by_name():
    def write(g, x):
        return g.nms_mask(x, g.sum(x, 1), 0.1, fast=True)

    graph, other = without({"nms_mask"}, write, ("float32", (5, 4)))
    assert_same(graph, other, [np.float32([0, 0, 2, 2]) + noise(5, 4) / 2])


def test_the_new_nodes_stay_in_their_blocks():
    def write(g, x):
        with g.in_module("act"), g.recomputed():
            return g.silu(x)

    _, other = without({"silu"}, write, ("float32", ("n",)))
    assert [node.op for node in other.nodes] == ["input", "sigmoid", "mul", RECOMPUTE, MODULE]
    assert all(place.module == "act" and place.regions for place in other.places()[1:3])


@pytest.mark.parametrize(
    ("op", "write", "reason"),
    [
        ("sin", lambda g, x: g.sin(x), "calls the primitive sin"),
        ("abs", lambda g, x: g.abs(x), "gradient rules of its own"),
        ("squeeze", lambda g, x: g.squeeze(x), "other ops at some of the sizes"),
        ("unbind", lambda g, x: g.item(g.unbind(x), 0), "the value of a size"),
        ("elu", lambda g, x: g.elu(g.squeeze(x)), "not known"),
    ],
)
def test_what_has_no_decomposition_is_refused_by_name(op, write, reason):
    with pytest.raises(tc.PortError, match=f"^{op} cannot be written .*{reason}"):
        without({op}, write, ("float32", ("n", 3)))
