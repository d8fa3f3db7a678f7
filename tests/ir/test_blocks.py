"""Module calls and recompute regions are blocks, from each source and through each pass."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import pytest
import torch
from hypothesis import given, settings, strategies as st
from oneflow.utils.checkpoint import checkpoint as flow_checkpoint
from torch.utils.checkpoint import checkpoint

import tensorcompat as tc
from support.graphs import outline
from support.written_models import noise
from tensorcompat.ir.builder import Builder
from tensorcompat.ir.graph import Node, Ref


def chain(*paths):
    """A `sin` in each of these modules. Those in a list form a region."""
    g = Builder()

    def add(x, steps):
        for step in steps:
            if isinstance(step, list):
                with g.recomputed():
                    x = add(x, step)
            else:
                g.module = step
                x = g.sin(x)
        return x

    return g.finish(add(g.input(0), paths))


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a.b", "a.b", "a", "c/d", ""], "a(a.b(sin sin) sin) c(c/d(sin)) sin"),
        (["a", ["a"]], "a(sin recompute(sin))"),
        ([["a.b"], "a"], "a(recompute(a.b(sin)) sin)"),
        ([["a", ["a", "b"]]], "recompute(a(sin) recompute(a(sin) b(sin)))"),
        (["m.a", ["m.a", "m.b"], "m.b"], "m(m.a(sin) recompute(m.a(sin) m.b(sin)) m.b(sin))"),
    ],
)
def test_paths_become_blocks_and_a_region_splits_the_calls_that_it_cuts(paths, expected):
    assert outline(chain(*paths)) == expected


PATHS = st.sampled_from(["", "a", "a.b", "a.c", "a.b.d", "e"])
STEPS = st.recursive(PATHS, lambda inner: st.lists(inner, min_size=1, max_size=4), max_leaves=12)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(STEPS, max_size=4))
def test_each_node_keeps_its_module_and_each_region_stays_whole(steps):
    def expected(steps, regions=()):
        for at, step in enumerate(steps):
            inner = (*regions, (regions, at))
            yield from expected(step, inner) if isinstance(step, list) else [(step, regions)]

    def numbered(places):
        numbers = {}
        return [(path, [numbers.setdefault(r, len(numbers)) for r in rs]) for path, rs in places]

    graph = chain(*steps)
    found = [place for _, node, place in graph.walk() if node.op == "sin"]
    assert numbered(found) == numbered(expected(steps))
    g = Builder()
    assert g.finish(*g.inline(graph, [g.input(0)])) == graph


def test_a_block_knows_what_it_reads_and_gives_and_goes_when_it_is_not_needed():
    g = Builder()
    x = g.input(0)
    with g.in_module("unused", "Head"), g.recomputed():
        g.exp(x)
    with g.in_module("scale", "Scale"):
        weight = g.weight("w")
        y = g.cos(g.sin(x) * weight)
    graph = g.finish(y + weight)
    assert outline(graph) == "scale:Scale(sin mul cos) add"
    assert graph.steps() == [0, 5, 6]
    (block,) = graph.nodes[5].blocks
    assert graph.inputs_of(block) == [0, 1]
    assert graph.results_of(block, graph.last_readers()) == [4]


def test_a_node_with_several_blocks_keeps_them_through_pruning():
    """As a branch would: its arguments name the condition and the result of each block."""
    graph = chain("", "", "", "")
    graph.nodes[2:] = [Node(op, (Ref(0),)) for op in ("exp", "cos", "tan")]
    graph.nodes.append(Node("branch", (Ref(0), Ref(3), Ref(4)), blocks=(range(2, 4), range(4, 5))))
    graph.outputs = Ref(5)
    pruned = graph.pruned()
    assert pruned.steps() == [0, 3]
    assert pruned.nodes[3] == Node("branch", (*map(Ref, range(3)),), {}, (range(1, 2), range(2, 3)))


def two_calls_and_a_region(layers, functions, recompute):
    class Unit(layers.Module):
        def __init__(self):
            super().__init__()
            self.fc = layers.Linear(3, 3)

        def forward(self, x):
            return functions.sin(self.fc(x))

    class Saving(Unit):
        def forward(self, x):
            return recompute(super().forward, x)

    class Net(layers.Module):
        def __init__(self):
            super().__init__()
            self.unit, self.saving = Unit(), Saving()

        def forward(self, x):
            for _ in range(2):
                x = self.unit(x)
            return self.saving(recompute(self.unit, x))

    return Net()


def torch_recompute(function, x):
    return checkpoint(function, x, use_reentrant=False)


@pytest.mark.parametrize("source", ["numpy", "torch", "oneflow"])
def test_each_call_of_a_module_is_a_block_with_its_class(source, tmp_path):
    if source == "numpy":
        net = tc.nn.build(two_calls_and_a_region(tc.nn, tc, tc.recompute), "numpy", seed=0)
    elif source == "torch":
        net = two_calls_and_a_region(torch.nn, torch, torch_recompute)
    else:
        net = two_calls_and_a_region(flow.nn, flow, flow_checkpoint)
    model = tc.capture(net, (tc.asarray(noise(2, 3), source),))
    model.save(tmp_path / "m.safetensors")
    again = tc.capture(tc.load(tmp_path / "m.safetensors").build("numpy"), (noise(2, 3),))
    unit = "unit:Unit(unit.fc:Linear(linear) sin)"
    saving = "saving:Saving(recompute(saving.fc:Linear(linear) sin))"
    for found in (model, again):
        assert outline(found._program.graph("train")) == f"{unit} {unit} recompute({unit}) {saving}"


def test_nnablas_scopes_are_blocks():
    def network(x):
        with nn.parameter_scope("first"):
            x = F.sin(x)
            with nn.recompute():
                x = F.cos(x)
        with nn.parameter_scope("second"):
            return F.tanh(PF.affine(F.exp(x), 2))

    with nn.parameter_scope("", {}), pytest.warns(UserWarning, match="stale memory"):
        model = tc.capture(network, (nn.Variable.from_numpy_array(noise(2, 3)),))
    found = outline(model._program.graph("eval"))
    assert found.startswith("first(sin) recompute(first(cos) second(exp)) second(second/affine(")
    assert found.endswith(") tanh)")


def test_a_scope_may_be_named_after_a_size():
    def network(x):
        with nn.parameter_scope(f"length {x.shape[1]}"):
            return F.sin(x) * len(range(x.shape[1]))

    with pytest.warns(UserWarning, match="plain number"):
        net = tc.port(
            network, (nn.Variable.from_numpy_array(noise(2, 3)),), "numpy", dynamic={0: 1}
        )
    np.testing.assert_allclose(net(noise(2, 5)), np.sin(noise(2, 5)) * 5, rtol=1e-5)
