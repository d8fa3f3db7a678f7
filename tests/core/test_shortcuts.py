"""A shortcut gives what the op's checked definition gives, and lets no bad call through."""

import importlib
import inspect

import nnabla as nn
import numpy as np
import pytest

import tensorcompat as tc
from tensorcompat.core.dispatch import OPS
from tensorcompat.core.plugins import load_backend


class Of(tuple):
    """Stands for a tensor of this shape."""


SIGNAL, FILTERS, IMAGE, PATCHES = Of((1, 2, 8)), Of((4, 2, 3)), Of((1, 2, 5, 5)), Of((4, 2, 3, 2))
GOOD = [
    ("sin", SIGNAL),
    ("neg", SIGNAL),
    ("add", SIGNAL, SIGNAL),
    ("sub", SIGNAL, 3),
    ("mul", SIGNAL, 0.1),
    ("reshape", SIGNAL, (-1, 4)),
    ("matmul", SIGNAL, Of((8, 3))),
    ("matmul", SIGNAL, Of((1, 8, 3))),
    ("linear", SIGNAL, Of((3, 8)), Of((3,))),
    ("conv1d", SIGNAL, FILTERS, Of((4,)), 2, 1),
    ("conv2d", IMAGE, PATCHES, None, (1, 2), (0, 1), (2, 1)),
]
BAD = [
    ("add", SIGNAL, Of((7,))),
    ("reshape", SIGNAL, (-1, -1, 16)),
    ("reshape", SIGNAL, (-4, -4)),
    ("reshape", SIGNAL, (-1, 4.0)),
    ("matmul", SIGNAL, Of((7, 3))),
    ("linear", SIGNAL, Of((3, 8)), Of((2,))),
    ("conv1d", SIGNAL, FILTERS, Of((3,)), 2, 1),
    ("conv1d", SIGNAL, FILTERS, Of((4,)), 2.0, 1),
    ("conv1d", SIGNAL, FILTERS, Of((4,)), 0, 1),
    ("conv1d", SIGNAL, Of((4, 2, 9))),
    ("conv2d", IMAGE, PATCHES, None, (True, 2), (0, 1), (2, 1)),
]


@pytest.fixture
def filled(array):
    generator = np.random.default_rng(0)
    return lambda arguments: [
        array(generator.standard_normal(x, "float32")) if type(x) is Of else x for x in arguments
    ]


def test_a_shortcut_agrees_with_the_definition(array, filled, monkeypatch):
    for op, *arguments in GOOD:
        function, arguments = OPS[op].function, filled(arguments)
        expected = function.__wrapped__(*arguments)
        with monkeypatch.context() as patch:
            if array.backend != "numpy":  # The others must not fall back on it.
                patch.setattr(OPS[op], "definition", None)
            found = function(*arguments)
        assert type(found) is type(expected)
        assert tc.dtype_of(found) == "float32"
        np.testing.assert_allclose(*tc.to_numpy([found, expected]), atol=1e-6, err_msg=op)


def test_a_bad_call_is_refused_after_a_good_one_that_looks_alike(filled):
    for op, *arguments in GOOD:
        OPS[op].function(*filled(arguments))
    for op, *arguments in BAD:
        with pytest.raises(tc.ArgumentError, match=f"^{op}: "):
            OPS[op].function(*filled(arguments))


def test_the_sign_of_a_zero_factor_is_kept(filled):
    x = tc.exp(*filled([SIGNAL]))
    positive, negative = tc.to_numpy([tc.mul(x, 0.0), tc.mul(x, -0.0)])
    assert not np.signbit(positive).any() and np.signbit(negative).all()


@pytest.mark.parametrize("view", [lambda x: x[1:], lambda x: x[1:].transpose(0, 2)])
def test_a_convolution_of_views_has_the_derivatives_that_torch_gives(view):
    def derivatives(name):
        generator = np.random.default_rng(0)
        leaves = [
            tc.asarray(generator.standard_normal(shape, "float32"), name, requires_grad=True)
            for shape in ((6, 2, 5), (4, 2, 3))
        ]
        out = tc.conv1d(*map(view, leaves))
        autograd = importlib.import_module(name).autograd
        first = autograd.grad((out * out).sum(), leaves, create_graph=True)
        second = autograd.grad(sum((x * x).sum() for x in first), leaves)
        return tc.to_numpy([out, *first, *second])

    for found, expected in zip(derivatives("oneflow"), derivatives("torch"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


def test_auto_forward_evaluates_a_static_operand_and_obeys_no_grad():
    x = tc.asarray([0.0], "nnabla", requires_grad=True)
    static = tc.exp(x)
    with nn.auto_forward():
        assert tc.exp(static).d == pytest.approx(np.e)
        with nn.no_grad():
            assert not tc.exp(x).need_grad


def parameters_of(function):
    found = inspect.signature(function).parameters.values()
    return [(x.name, repr(x.default), max(x.kind, x.POSITIONAL_OR_KEYWORD)) for x in found]


@pytest.mark.parametrize("name", ["torch", "oneflow", "nnabla"])
def test_a_shortcut_has_the_parameters_of_its_op(name):
    for op, entry in (pair for x in load_backend(name).shortcuts.values() for pair in x.items()):
        expected = parameters_of(OPS[op].definition)
        for shortcut in entry.values() if isinstance(entry, dict) else [entry]:
            if not inspect.isfunction(shortcut):
                assert len(expected) == 1, op
            elif name != "torch" and op in ("add", "sub", "div"):
                assert parameters_of(shortcut) == expected[:2]
            else:
                assert parameters_of(shortcut) == expected, op


def test_an_argument_that_only_the_framework_knows_is_refused(array):
    x = array(np.ones(2, "float32"))
    for call in (
        lambda: tc.sin(x, out=x),
        lambda: tc.silu(x, True),
        lambda: tc.mul(x, x, alpha=1),
        lambda: tc.sin(x=x),
    ):
        with pytest.raises(TypeError, match=r"^(sin|silu|mul)\(\) "):
            call()
