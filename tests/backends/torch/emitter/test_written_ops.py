"""Each op as written code means what the op means, whichever version of torch runs it."""

import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from support.written_code import SCOPE, written
from support.written_models import host_of, noise
from tensorcompat.codegen.syntax import Name
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.ir.builtins import FUNCTIONS, PLACING, arguments_of, is_random
from tensorcompat.ir.graph import Node
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_torch.emitter.op_table import WRITTEN_OPS, expression

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
every_op = pytest.mark.parametrize("op", sorted(WRITTEN_OPS & OPS.keys() - {"roi_align"}))
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)
NAN, INF = float("nan"), float("inf")


def code_of(op, args, kwargs, device="cpu"):
    """The written expression, as a function of the tensors that `args` names t0, t1 and so on."""
    kwargs = {name: value for name, value in kwargs.items() if name not in PLACING}
    text = expression(op, arguments_of(Node(op, tuple(args), kwargs))).text
    return lambda *xs: eval(
        text, {**SCOPE, "device": device} | {f"t{i}": x for i, x in enumerate(xs)}
    )


def names(count):
    return [Name(f"t{at}") for at in range(count)]


def cases_of(op, count=24):
    """Small calls in float64, with ties and values on bounds, but none near overflow."""
    dtypes = [dtype for dtype in catalog()[op].dtypes if dtype in ("float64", "int64")]
    source, choices = valid_cases(op, dtypes or catalog()[op].dtypes, count, ""), random.Random(0)
    for case in (source.case(choices.randbytes(256)) for _ in range(count)):
        is_tame = all(x.size < 500 and np.abs(x).max(initial=0) < 1e4 for x in case.leaves)
        args, kwargs = case.arguments(names(len(case.leaves)), None)
        if is_tame and not is_random(Node(op, tuple(args), kwargs)):
            yield case, args, kwargs


def is_float(x):
    return tc.dtype_of(x).startswith("float")


def by_definition(function, arrays, wrt):
    """The results on NumPy, then the gradients that the op's own rules give."""

    def floats(*chosen):
        given = dict(zip(wrt, chosen, strict=True))
        results = function(*(given.get(at, x) for at, x in enumerate(arrays)))
        return [y for y in trees.leaves(results) if is_float(y)]

    results = trees.leaves(function(*arrays))
    if not (wrt and any(map(is_float, results))):
        return results
    outputs, pullback = tc.vjp(floats, *(arrays[at] for at in wrt))
    return [*results, *pullback([cotangent(y) for y in outputs])]


def by_torch(function, arrays, wrt):
    tensors = [torch.tensor(np.array(x), requires_grad=at in wrt) for at, x in enumerate(arrays)]
    results = trees.leaves(function(*tensors))
    if not (wrt and any(map(is_float, results))):
        return tc.to_numpy(results)
    for y in (y for y in results if y.requires_grad):
        y.backward(torch.tensor(cotangent(tc.to_numpy(y))), retain_graph=True)
    gradients = [x.grad if x.grad is not None else torch.zeros_like(x) for x in tensors]
    return tc.to_numpy([*results, *(gradients[at] for at in wrt)])


def cotangent(y):
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1.5, y.shape), y.dtype)


def assert_same(found, expected, what="", atol=1e-6):
    for one, other in zip(found, expected, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype), what
        assert_allclose(one, other, rtol=1e-4, atol=atol, err_msg=str(what))


def test_the_table_names_only_what_a_graph_may_call():
    assert FUNCTIONS.keys() >= WRITTEN_OPS


@every_op
def test_values_and_gradients_are_the_ops_or_the_code_raises(op):
    """torch refuses some calls that tc takes. Verifying the code then refuses the port."""
    agreed = []
    for case, args, kwargs in cases_of(op):

        def function(*arrays, case=case):
            args, kwargs = case.arguments(arrays, "numpy")
            return OPS[op].function(*args, **kwargs)

        expected = by_definition(function, case.viewed(), case.wrt)
        try:
            found = by_torch(code_of(op, args, kwargs), case.viewed(), case.wrt)
        except REFUSALS:
            agreed.append(False)
            continue
        # Where the definition gives no finite gradient, any will do.
        count = len(trees.leaves(function(*case.viewed())))
        if not all(np.isfinite(x).all() for x in expected):
            found, expected = found[:count], expected[:count]
        assert_same(found, expected, (args, kwargs))
        agreed.append(True)
    assert sum(agreed) > len(agreed) / 2


@every_op
def test_no_tensor_is_made_on_another_device(op):
    for case, args, kwargs in cases_of(op, 8):
        if op == "interpolate" and not case.leaves[0].size:  # torch refuses it on this device.
            continue
        try:
            code_of(op, args, kwargs)(*(torch.tensor(np.array(x)) for x in case.viewed()))
        except REFUSALS:
            continue
        reads_values = op in ("getitem", "setitem", "one_hot", "istft")
        tensors = [torch.tensor(np.array(x), device="meta") for x in case.viewed()]
        try:
            results = code_of(op, args, kwargs, "meta")(*tensors)
        except RuntimeError as error:
            assert reads_values and "same device" not in str(error), (args, kwargs)
            continue
        assert all(y.is_meta for y in trees.leaves(results))


def floats(*values):
    return np.array(values, "float32")


def rows(*values):
    return floats(*values).reshape(1, 1, -1, 1)


KINKS = floats(-6, -3, -1, -0.0, 0, 1, 3, 6)
# Calls for which torch's function of the same name gives something else, on some version.
HARD = {
    "clamp on a bound": ("clamp", KINKS, -1, 3),
    "clamp on one bound": ("clamp", KINKS, 0.0),
    "clamp between tensors": ("clamp", KINKS, KINKS[::-1].copy(), np.ones(8, "float32")),
    "clamp between a tensor and a number": ("clamp", KINKS, KINKS.copy(), 1),
    "floor division": ("floor_divide", KINKS, 2),
    "remainder of a number": ("remainder", 7, floats(2, -3)),
    "a number over a tiny tensor": ("div", 1e-30, floats(1e-39)),
    "a place written twice": ("setitem", floats(0, 0), np.array([0, 0, 1]), floats(1, 2, 3)),
    "more to add than places": ("scatter_add", floats(0, 0), 0, np.array([1]), floats(1, 2)),
    "a nested mask": ("setitem", noise(2, 2), [[True, False], [True, True]], 5.0),
    "an integer apart from an array": ("getitem", noise(2, 2, 2), (0, slice(None), [1, 0])),
    "a product that vanishes": ("prod", floats(1e-30, 1e-30, 3)),
    "logsumexp of masked scores": ("logsumexp", floats(-1e9, -1e9), 0),
    "a norm of high order": ("vector_norm", floats(3, -4), 200),
    "a high threshold": ("softplus", floats(100), 1, 200),
    "a fractional factor": ("interpolate", floats([[1, 2, 3]]), None, 1.3),
    "one column": ("interpolate", rows(0, 4), (4, 1), None, "bilinear", None, None, True),
    "a finite mask on a whole row": (
        *("scaled_dot_product_attention", rows(0, 0), rows(0, 0), rows(2, 4)),
        np.full((2, 2), -1e9, "float32"),
    ),
    "a negative scale": (
        *("scaled_dot_product_attention", rows(0, 0), rows(0, 0), rows(2, 4)),
        *(None, 0.0, True, -1.0),
    ),
    "a query of NaN": ("scaled_dot_product_attention", rows(NAN, NAN), rows(1, 1), rows(2, 4)),
    "no keys": ("scaled_dot_product_attention", noise(2, 1), noise(3, 0, 1), noise(3, 0, 4)),
}
HARD |= {f"{op} at its kinks": (op, KINKS) for op in ("abs", "relu", "relu6", "leaky_relu", "elu")}
HARD |= {f"{op} at its kinks": (op, KINKS) for op in ("hardsigmoid", "hardswish", "sign", "amax")}
HARD |= {f"{op} with ties": (op, KINKS, 1) for op in ("maximum", "minimum")}


@pytest.mark.parametrize("name", HARD)
def test_calls_where_torch_differs(name):
    op, *given = HARD[name]
    arrays = [x for x in given if isinstance(x, np.ndarray)]

    def with_tensors(tensors):
        remaining = iter(tensors)
        return [next(remaining) if isinstance(x, np.ndarray) else x for x in given]

    # A mask that needs a gradient would keep torch from its fused kernel.
    wrt = [at for at, x in enumerate(arrays[:3]) if is_float(x)] * ("tiny" not in name)
    expected = by_definition(lambda *xs: OPS[op].function(*with_tensors(xs)), arrays, wrt)
    found = by_torch(code_of(op, with_tensors(names(len(arrays))), {}), arrays, wrt)
    assert_same(found, expected, atol=0 if op == "prod" else 1e-6)


def test_numbers_keep_their_digits_and_their_type():
    counts = torch.arange(1.0, 100.0)
    assert code_of("div", (41, *names(1)), {})(counts)[40] == 1
    assert code_of("maximum", (*names(1), 0.1), {})(torch.zeros(1).double()).item() == 0.1
    assert code_of("arange", (0, 3, 1.0), {})().dtype == torch.float32
    assert code_of("arange", (7.5,), {"dtype": "int64"})().tolist() == [*range(8)]
    spaced = code_of("linspace", (0, 14, 51), {"dtype": "int64"})()
    assert_array_equal(spaced, np.arange(51) * 14 // 50)


def test_exact_interpolation_to_one_column():
    options = {"mode": "bilinear", "antialias": True}
    y = code_of("interpolate_exactly", (*names(1), (4, 1)), options)(torch.tensor(rows(0, 4)))
    assert y.flatten().tolist() == [0, 1, 3, 4]


def test_calls_that_would_corrupt_memory_raise():
    with pytest.raises(ValueError, match="steps over"):
        code_of("max_pool1d", (*names(1), 2, 1, 1, 3), {})(torch.ones(1, 1, 2))
    x, state, weights = torch.ones(1, 1, 2), torch.ones(1, 2, 2), [torch.ones(6, 2)] * 2
    with pytest.raises(ValueError, match="batch size"):
        SCOPE["recurrent"](torch.gru, x, state, weights)
    with pytest.raises(ValueError, match="projection"):
        SCOPE["recurrent"](torch.lstm, x, None, [*[torch.ones(8, 2)] * 2, torch.ones(2, 2)])


@pytest.mark.parametrize(("training", "p"), [(False, 0), (True, 0.5)])
def test_an_rnn_tells_cudnn_to_train_and_drops_only_when_asked(training, p):
    told = []

    def gru(*args):
        told.append(args[5:7])
        return torch.gru(*args)

    SCOPE["recurrent"](gru, torch.ones(3, 1, 2), None, [torch.ones(6, 2)] * 4, 2, 0.5, training)
    assert told == [(p, True)]


def test_norms_of_permuted_tensors_with_axes_of_size_one(tmp_path):
    def forward(self, x):
        x = tc.permute(x, (3, 2, 1, 0))
        return self.batch(x), tc.permute(self.batch(x * 2), (3, 2, 1, 0))

    source = host_of(forward, batch=tc.nn.BatchNorm2d(2))
    _, net = written(tc.capture(source, (noise(3, 4, 2, 5),), {0: [0, 1, 3]}), tmp_path)
    for shape in ((3, 1, 2, 1), (3, 2, 2, 1), (1, 3, 2, 1)):
        arrays = [noise(*shape)]
        assert_same(by_torch(net, arrays, [0]), by_definition(source, arrays, [0]), atol=1e-5)


def test_a_group_norm_with_channels_last(tmp_path):
    source = host_of(
        lambda self, x: self.norm(tc.permute(x, (0, 3, 1, 2))), norm=tc.nn.GroupNorm(1, 2)
    )
    _, net = written(tc.capture(source, (noise(2, 4, 8, 2),)), tmp_path)
    x = (10000 + np.arange(64, dtype="float32") // 2 % 2).reshape(1, 4, 8, 2)
    y = net(torch.tensor(x))
    assert_allclose(y.detach(), source(x), atol=1e-2)
    (y * y).sum().backward()
    assert_allclose(net.norm.weight.grad, [64, 64], rtol=1e-2)
