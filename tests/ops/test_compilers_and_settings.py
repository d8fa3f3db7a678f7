"""Under a compiler or a changed global setting, an op gives its usual value or an error."""

import itertools
import math

import numpy as np
import oneflow as flow
import pytest
import torch
from torch.testing import assert_close

import tensorcompat as tc

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compiled(function, example):
    torch.compiler.reset()
    return torch.compile(function, backend="eager", fullgraph=True)


def mapped(function, example):
    def call(*args):
        return torch.vmap(function)(*map(torch.stack, zip(args, example, strict=True)))[0]

    return call


TOOLS = {
    "compile": compiled,
    "export": lambda function, example: torch.export.export(Calling(function), example).module(),
    "trace": lambda function, example: torch.jit.trace(function, example, check_trace=False),
    "vmap": mapped,
}
every_tool = pytest.mark.parametrize("tool", TOOLS)


def attend(query, key, mask=None):
    return tc.scaled_dot_product_attention(query, key, key, mask)


@every_tool
@pytest.mark.parametrize("flawed", range(3))
def test_attention_keeps_nan(tool, flawed):
    example = torch.randn(1, 1, 3, 8), torch.randn(1, 1, 3, 8), torch.zeros(1, 1, 3, 3)
    args = [x.clone() for x in example]
    args[2][0, 0, 0] = -math.inf
    args[flawed][0, 0, 1] = math.nan
    expected = attend(*(x.numpy() for x in args))
    for function in (attend, TOOLS[tool](attend, example)):
        assert_close(function(*args), torch.tensor(expected), equal_nan=True)


@every_tool
def test_the_gradient_of_attention_under_a_large_mask(tool):
    query, key = (torch.randn(1, 1, 3, 8, requires_grad=True) for _ in range(2))
    args = query, key, torch.full((1, 1, 3, 3), -1e9)
    found, expected = (
        torch.autograd.grad(function(*args).sum(), key)
        for function in (TOOLS[tool](attend, args), attend)
    )
    assert_close(found, expected)


VALUES = {
    "sinh": (tc.sinh, torch.full((64,), 89.0)),
    "cosh": (tc.cosh, torch.full((64,), -89.0)),
}


@every_tool
@pytest.mark.parametrize("name", VALUES)
def test_corrections_that_depend_on_values(tool, name):
    function, x = VALUES[name]
    assert_close(TOOLS[tool](function, (torch.ones_like(x),))(x), function(x))


@every_tool
def test_a_norm_with_an_infinite_weight(tool):
    def norm(weight):
        return tc.batch_norm(
            torch.tensor([[1.0], [3.0]]), torch.full((1,), 2.0), torch.ones(1), weight
        )

    made, weight = TOOLS[tool](norm, (torch.ones(1),)), torch.tensor([math.inf])
    assert_close(made(torch.ones(1)), norm(torch.ones(1)))
    if tool == "vmap":
        assert made(weight).tolist() == [[-math.inf], [math.inf]]
        return
    with pytest.raises((RuntimeError, IndexError)):
        made(weight)


REFUSED = {
    "below the start": (lambda x, i: tc.getitem(x, (i, i)), -5),
    "past the end": (lambda x, i: tc.embedding(i, x), 4),
    "negative": (lambda x, i: tc.embedding(i, x), -1),
    "division by zero": (lambda x, i: tc.floor_divide(i, i), 0),
}


# A trace refuses indexing by tensors.
@pytest.mark.parametrize(
    ("tool", "name"),
    [pair for pair in itertools.product(TOOLS, REFUSED) if pair != ("trace", "below the start")],
)
def test_checks_that_depend_on_values(tool, name):
    function, bad = REFUSED[name]
    example = torch.randn(4, 4), torch.tensor([1])
    made = TOOLS[tool](function, example)
    assert_close(made(*example), function(*example))
    with pytest.raises((RuntimeError, IndexError)):
        made(example[0], torch.tensor([bad]))


def test_the_compiler_takes_no_op_for_another():
    torch.compiler.reset()
    x = torch.rand(3)
    for op in ("sin", "cos", "tan", "exp", "log", "abs", "neg", "erf", "sqrt", "tanh"):
        function = torch.compile(getattr(tc, op), backend="eager", fullgraph=True)
        assert_close(function(x), getattr(torch, op)(x))
    apply = torch.compile(lambda function, x: function(x), backend="eager", fullgraph=True)
    for op in ("sin", "cos"):
        assert_close(apply(getattr(tc, op), x), getattr(torch, op)(x))


def test_the_compiled_gradient_of_a_product_that_underflows():
    x = torch.tensor([1e-30, 1e-30, 2.0], requires_grad=True)
    (found,) = torch.autograd.grad(compiled(tc.prod, None)(x), x)
    assert_close(found, torch.tensor([2e-30, 2e-30, 0.0]), atol=0, rtol=1e-6)


def test_an_export_on_a_short_axis_keeps_its_digits_on_a_long_one():
    def function(x):
        return tc.softmax(x, 0), tc.matmul(tc.transpose(x, 0, 1), x)

    sizes = (({0: torch.export.Dim("rows", min=2)},),)
    program = torch.export.export(Calling(function), (torch.ones(5, 3),), dynamic_shapes=sizes)
    x = torch.full((200_000, 3), 0.1).index_fill(0, torch.tensor(0), 0.7)
    for one, other in zip(program.module()(x), function(x.double()), strict=True):
        assert_close(one.double(), other, rtol=1e-5, atol=0)


def test_a_trace_counts_classes_anew_and_refuses_what_it_would_freeze():
    assert TOOLS["trace"](tc.one_hot, (torch.tensor([5]),))(torch.tensor([1])).tolist() == [[0, 1]]
    x = torch.ones(2, requires_grad=True)
    for make, forward in ((tc.numpy_function, np.sin), (tc.custom_vjp, tc.sin)):
        with pytest.raises(tc.UnsupportedError, match=r"torch\.jit\.trace"):
            TOOLS["trace"](make(forward, lambda g, out, x: (g,)), (x,))


def test_a_oneflow_graph_is_refused():
    class Graph(flow.nn.Graph):
        def build(self, x):
            return tc.sin(x)

    with pytest.raises(tc.UnsupportedError, match=r"nn\.Graph"):
        Graph()(flow.ones(2))


@pytest.mark.parametrize(
    ("framework", "dtype"), [(torch, "float64"), (torch, "bfloat16"), (flow, "float64")]
)
def test_the_default_dtype_changes_nothing(framework, dtype):
    def results():
        counts = tc.arange(1, 4, backend=framework.__name__)
        made = [tc.exp(counts), tc.sqrt(counts), tc.div(counts, 3), tc.ones(2, like=counts)]
        return [(tc.dtype_of(x), tc.to_numpy(x).tolist()) for x in made]

    expected = results()
    framework.set_default_dtype(getattr(framework, dtype))
    try:
        assert results() == expected
    finally:
        framework.set_default_dtype(framework.float32)
