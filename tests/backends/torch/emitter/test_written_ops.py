"""Each op as written code means what the op means, whichever version of torch runs it."""

import contextlib
import functools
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
from tensorcompat.core.dtypes import DTYPES
from tensorcompat.ir.builder import Builder
from tensorcompat.ir.builtins import FUNCTIONS, PLACING, arguments_of, facts_of, is_random
from tensorcompat.ir.graph import GIVEN, Node
from tensorcompat.ir.passes.decompose import decomposed
from tensorcompat.ir.program import Program
from tensorcompat.ir.signature import Signature, Slot
from tensorcompat.porting.source.seeded_random import Draws
from tensorcompat_conformance.generate.case_stream import valid_cases
from tensorcompat_conformance.generate.catalog import catalog
from tensorcompat_torch.emitter.memory import COPYING
from tensorcompat_torch.emitter.op_table import WRITTEN_OPS, expression
from tensorcompat_torch.frontend.randomness import GivenDrawsMode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
every_op = pytest.mark.parametrize("op", sorted(WRITTEN_OPS & OPS.keys()))
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)
# The meta device has no values.
READ_VALUES = """getitem setitem one_hot istft nonzero bincount repeat_interleave unique
    unique_consecutive quantile nanquantile nms roi_align ctc_loss""".split()  # noqa: SIM905
DRAWS = Draws(0)
# The generated calls of these have certain results, such as empty ones.
DRAWING = dict.fromkeys(("uniform", "normal", "rand", "randn"), ((2, 3),))
DRAWING |= dict.fromkeys(("rand_like", "randn_like"), (noise(2, 3),))
DRAWING |= {"randint": (3, 9, (8,)), "randperm": (8,), "multinomial": (noise(2, 9) ** 2, 4)}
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
    source, choices = valid_cases(op, dtypes or DTYPES, count, ""), random.Random(0)
    for case in (source.case(choices.randbytes(256)) for _ in range(count)):
        is_tame = all(x.size < 500 and np.abs(x).max(initial=0) < 1e4 for x in case.leaves)
        args, kwargs = case.arguments(names(len(case.leaves)), None)
        if is_tame:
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


def compared(op, case, args, kwargs):
    """How many results and gradients of the written call were found to be the op's."""

    def function(*arrays):
        args, kwargs = case.arguments(arrays, "numpy")
        return (DRAWS.substitutes()[op] if draws else OPS[op].function)(*args, **kwargs)

    def run(*tensors):
        with GivenDrawsMode(DRAWS) if draws else contextlib.nullcontext():
            return code_of(op, args, kwargs)(*tensors)

    draws = is_random(Node(op, tuple(args), kwargs))
    found = by_torch(run, case.viewed(), case.wrt)
    expected = by_definition(function, case.viewed(), case.wrt)
    count = len(trees.leaves(function(*case.viewed())))
    # Where the definition gives no finite gradient, any will do.
    if not all(np.isfinite(x).all() for x in expected):
        found, expected = found[:count], expected[:count]
    assert_same(found, expected, (args, kwargs))
    return sum(x.size for x in found[:count]), sum(x.size for x in found[count:])


def test_the_table_has_every_builtin_and_only_what_a_graph_may_call():
    assert FUNCTIONS.keys() >= WRITTEN_OPS >= FUNCTIONS.keys() - OPS.keys() - {*GIVEN}


def test_an_op_without_an_entry_can_be_written_from_its_definition():
    """tests/ir/test_decompose.py compares what that gives with the op."""
    for op in OPS.keys() - WRITTEN_OPS | {"nanmedian"}:
        case, _, _ = next(cases_of(op))
        slots = tuple(Slot("x", x.dtype.name, x.shape) for x in case.viewed())
        g = Builder(signature := Signature((), {}, 0, slots))
        args, kwargs = case.arguments([*map(g.input, range(len(slots)))], None)
        program = Program(signature, {"eval": g.finish(g.call(op, *args, **kwargs))})
        graph = decomposed(program, {}, WRITTEN_OPS - {op}).graph("eval")
        assert {node.op for node in graph.nodes} <= WRITTEN_OPS - {op} | {*GIVEN}


@every_op
def test_values_and_gradients_are_the_ops_or_the_code_raises(op):
    """torch refuses some calls that tc takes. Verifying the code then refuses the port."""
    calls, counts = list(cases_of(op)), []
    for call in calls:
        with contextlib.suppress(*REFUSALS):
            counts.append(compared(op, *call))
    assert len(counts) > len(calls) / 2
    values, gradients = np.sum(counts, 0)
    has_floats = any(is_float(x) for case, _, _ in calls for x in trees.leaves(results_of(case)))
    assert values or op in DRAWING
    assert gradients or op in DRAWING or not (has_floats and any(c.wrt for c, _, _ in calls))


def results_of(case):
    return case.call(case.leaves, "numpy")


@every_op
def test_results_lie_on_the_inputs_device_and_share_memory_only_where_that_is_known(op):
    is_copy = op in COPYING or facts_of(op).aliases == "none"
    for case, args, kwargs in cases_of(op, 8):
        if op == "interpolate" and not case.leaves[0].size:  # torch refuses it on this device.
            continue
        tensors = [torch.tensor(np.array(x)) for x in case.viewed()]
        try:
            results = trees.leaves(code_of(op, args, kwargs)(*tensors))
        except REFUSALS:
            continue
        given = {x.untyped_storage().data_ptr() for x in tensors if x.numel()}
        assert not (is_copy and any(y.untyped_storage().data_ptr() in given for y in results))
        try:
            results = code_of(op, args, kwargs, "meta")(*(x.to("meta") for x in tensors))
        except RuntimeError as error:
            assert op in READ_VALUES and "same device" not in str(error), (args, kwargs)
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
    "a quotient that rounds up": ("fmod", floats(1), floats(0.1)),
    "the far tail of erfcx": ("erfcx", floats(-2, 50, 1e4)),
    "the far tail of log_ndtr": ("log_ndtr", floats(-1e4, -1, 3)),
    "sinc near 0 and far from it": ("sinc", floats(0, 1e-7, 1e-4, 4000000.25)),
    "a running product that vanishes": ("cumprod", floats(1e-30, 1e-30, 0, 3), 0),
    "a running sum of masked scores": ("logcumsumexp", floats(-INF, -1e30, -1e30, 0), 0),
    "squares that overflow": ("normalize", floats([3e20, 4e20])),
    "directions of such vectors": ("cosine_similarity", floats([3e20, 4e20]), floats([1, 0])),
    "a search among NaNs": ("searchsorted", floats(1, NAN, NAN), floats(0, 2, NAN)),
    "a median of NaNs": ("nanmedian", floats([NAN, NAN], [1, 1]), 1),
    "a rank among ties": ("kthvalue", floats(1, 1, 1, 1), 3),
    "a place scattered to twice": ("scatter", floats(0), 0, np.array([0, 0]), floats(1, 2)),
    "a singular matrix": ("det", floats([[1, 2], [2, 4]], [[1, 2], [3, 4]], [[0, 0], [0, 0]])),
    "a target of 0": ("kl_div", floats(-2, -1), floats(0, 1)),
    "probabilities of 0 and 1": ("binary_cross_entropy", floats(0, 1), floats(0.5, 0.5)),
    "frames that are not normalised": ("ctc_loss", floats([0, 1], [-INF, 2]), np.array([1]), 2, 1),
    "a cubic factor that keeps the sizes": ("interpolate", noise(1, 1, 3, 3), None, 1.2, "bicubic"),
    "a factor that keeps a size under antialias": (
        *("interpolate", noise(1, 1, 3, 3), None, (1.2, 2.0), "bilinear", None, None, True),
    ),
    "whole pixels": ("sample_pixels", noise(1, 1, 3, 7), floats([[[0, 1], [3, 2], [5, 0]]])),
    "a clipped gradient": ("clip_gradient", KINKS, np.full(8, 0.8, "f"), np.full(8, 1.2, "f")),
    "a normalised gradient": ("normalize_gradient", noise(2, 3), 2.0, (1,)),
    "each gradient normalised alone": ("normalize_gradient", noise(2, 3), 2.0, ()),
    "exact positions": ("interpolate_exactly", noise(1, 1, 5), 7),
    "exact cubic positions": ("interpolate_exactly", noise(1, 1, 3, 5), 7, None, "bicubic"),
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
    expected = by_definition(lambda *xs: FUNCTIONS[op](*with_tensors(xs)), arrays, wrt)
    found = by_torch(code_of(op, with_tensors(names(len(arrays))), {}), arrays, wrt)
    assert_same(found, expected, atol=0 if op in ("prod", "cumprod") else 1e-6)


def test_values_that_torch_loses():
    assert code_of("polygamma", (1, *names(1)), {})(torch.tensor(-1.0)) == INF
    assert code_of("quantile", (*names(1), 1.0), {})(torch.tensor([1, INF])) == INF
    maxima = code_of("embedding_bag", names(2), {"mode": "max"})
    assert maxima(torch.tensor([[0, 1]]), torch.tensor([[1], [NAN]])).isnan()


def test_the_second_derivative_of_a_singular_determinant():
    hessian = functools.partial(torch.autograd.functional.hessian, inputs=torch.ones(2, 2))
    by_hand = hessian(lambda x: x[0, 0] * x[1, 1] - x[0, 1] * x[1, 0])
    assert_allclose(hessian(code_of("det", names(1), {})), by_hand, atol=1e-5)


def test_running_statistics():
    arrays = [noise(4, 2, 3), noise(2), noise(2) ** 2]
    found = by_torch(code_of("running_statistics", (*names(3), 0.3), {}), arrays, [])
    assert_same(found, FUNCTIONS["running_statistics"](*arrays, 0.3))


@pytest.mark.parametrize("op", DRAWING)
def test_draws_are_those_that_verification_gives_the_op(op):
    given = DRAWING[op]
    arrays = [x for x in given if isinstance(x, np.ndarray)]
    code = code_of(op, (*names(len(arrays)), *given[len(arrays) :]), {})
    place = {} if arrays else {"like": noise(1)}
    with GivenDrawsMode(DRAWS):
        found = by_torch(code, arrays, [])
    assert_same(found, [DRAWS.substitutes()[op](*given, **place)])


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
    with pytest.raises(ValueError, match="each label"):
        code_of("ctc_loss", (*names(2), 2, 1), {})(torch.zeros(2, 2), torch.tensor([10**9]))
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
