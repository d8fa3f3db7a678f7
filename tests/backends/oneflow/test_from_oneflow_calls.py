"""Each translation, run on NumPy, against the native call with nothing patched."""

import inspect

import numpy as np
import oneflow as flow
import pytest

import tensorcompat as tc
from support.oneflow_calls import FAMILIES, TENSORS
from tensorcompat.core import trees
from tensorcompat.ir.interpreter import Context, Interpreter
from tensorcompat.ir.signature import leaf_names
from tensorcompat.porting.capture import axes
from tensorcompat.porting.source.seeded_random import cotangent
from tensorcompat_oneflow.frontend.source import source_for


class Calling(flow.nn.Module):
    """Makes each call on tensors of its own, so that one recording serves a whole family."""

    def __init__(self, cases):
        super().__init__()
        self.calls = {name: call for name, (call, _) in cases.items()}
        self.layers = flow.nn.ModuleDict(
            {name: x for name, (_, x) in cases.items() if x is not None}
        )

    def forward(self, tensors):
        return {name: call(*tensors[name]) for name, call in self.calls.items()}


def named(tree):
    return dict(zip(leaf_names(tree, "output"), trees.leaves(tree), strict=True))


def natively(model, examples):
    inputs = [flow.tensor(x, requires_grad=x.dtype.kind == "f") for x in examples.arrays]
    results = named(model(*examples.signature.arrange(inputs)[0]))
    tracked = {name: x for name, x in results.items() if x.requires_grad}
    seeds = {
        name: cotangent(x.shape, at).astype(tc.dtype_of(x))
        for at, (name, x) in enumerate(results.items())
        if x.is_floating_point()
    }
    values = tc.to_numpy(results)
    sum((x * flow.tensor(seeds[name])).float().sum() for name, x in tracked.items()).backward()
    leaves = {**dict(enumerate(inputs)), **dict(model.named_parameters())}
    gradients = {
        name: np.zeros(tuple(x.shape), "float32") if x.grad is None else tc.to_numpy(x.grad)
        for name, x in leaves.items()
        if x.requires_grad
    }
    return {**values, **gradients, **tc.to_numpy(dict(model.named_buffers()))}, gradients, seeds


def translated(graph, given, trained, seeds):
    found = dict(given)

    def run(traced):
        known = {**given, **traced, **graph.constants}
        context = Context(lambda _, name: known[name], np.zeros(()))
        outputs, updates = Interpreter(graph).run(context)
        found.update(tc.to_numpy({**named(outputs), **updates}))
        return {name: x for name, x in named(outputs).items() if name in seeds}

    _, pullback = tc.vjp(run, {name: given[name] for name in trained})
    return {**found, **pullback(seeds)[0]}


def differences(cases):
    model, random = Calling(cases), np.random.default_rng(1)
    for weight in model.parameters():
        weight.data.copy_(flow.tensor(random.uniform(-0.6, 0.6, tuple(weight.shape))).float())
    tensors = {
        name: [TENSORS[key] for key in inspect.signature(call).parameters if key in TENSORS]
        for name, call in model.calls.items()
    }
    source, examples = source_for(model), axes.examples_from((tensors,), ())
    given = {name: w.array for name, w in source.weights(examples.call("train")).items()}
    graph = source.record("train", examples)
    expected, trained, seeds = natively(model, examples)
    found = translated(graph, {**dict(enumerate(examples.arrays)), **given}, trained, seeds)
    slots = dict(enumerate(slot.name for slot in examples.signature.slots))
    return [slots.get(key, key) for key, x in expected.items() if not agree(found[key], x)]


def agree(found, expected):
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    is_alike = (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return is_alike and np.allclose(found, expected, 2e-5, 2e-5 * scale, equal_nan=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_translations_give_the_native_values_and_gradients(family):
    assert differences({f"case_{at}": case for at, case in enumerate(FAMILIES[family])}) == []
