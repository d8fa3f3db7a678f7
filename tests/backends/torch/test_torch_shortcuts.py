"""Each shortcut on torch serves a plain call, and treats any other as the op's checks do."""

import inspect
import itertools

import numpy as np
import pytest
import torch
import torchvision  # noqa: F401  Its roi_align serves only once it is imported.

import tensorcompat as tc
from tensorcompat.core import trees
from tensorcompat.core.dispatch import OPS
from tensorcompat.extend import load_backend
from tensorcompat_torch.kernels.tables import SHORTCUTS

x = torch.linspace(0.1, 0.9, 16).reshape(1, 4, 4)
row, index = x[0, 1], torch.tensor([1, 0, 3, 1])
image = torch.cat([x, -x, x * x, 1 - x])[None]
boxes = torch.tensor([[0, 0.5, 0, 3, 2], [0, 1, 1, 6, 3]])

PLAIN_CALLS = {
    "add sub mul div eq ne lt le gt ge maximum minimum matmul mse_loss l1_loss": (x, 1 - x),
    "logical_and logical_or logical_xor": (x > 0.3, x < 0.6),
    "acosh": (x + 1,),
    "sum mean prod amax amin any all argmax argmin logsumexp softmax log_softmax": (x, -1),
    "glu squeeze unsqueeze unbind chunk max_pool1d": (x, 2),
    "tril triu": (x, 1),
    "diagonal": (x, 1, 1, 2),
    "vector_norm roll transpose": (x, 1, 2),
    "zeros ones": (2, 3),
    "full": ((2, 3), 2.0),
    "arange eye": (3,),
    "full_like leaky_relu": (x, 0.25),
    "clamp": (x, 0.3, 0.6),
    "astype": (x, "float64"),
    "cat stack": ([x, x], 1),
    "reshape": (x, (-1, 8)),
    "permute": (x, (2, 0, 1)),
    "broadcast_to": (x, (2, 4, 4)),
    "flip tile pad": (x, (1, 2)),
    "as_strided": (x, (2, 3), (4, 1), 1),
    "unfold": (x, 2, 2, 1),
    "getitem": (x, (0, slice(1, 3))),
    "setitem": (x, (0, slice(1, 3)), 2.0),
    "gather": (row, 0, index),
    "scatter_add": (row, 0, index, row),
    "index_select": (x, 1, index),
    "embedding": (index, x[0]),
    "one_hot": (index, 5),
    "linear": (x, x[0], row),
    "conv1d": (x, x, row[:1]),
    "conv2d": (image, image, row[:1], 2, 1),
    "conv_transpose1d": (x, x.reshape(4, 1, 4), row[:1], 2, 1),
    "conv_transpose2d": (x[None], x[None]),
    "adaptive_avg_pool2d": (image, 3),
    "roi_align": (image, boxes, 2),
    "layer_norm": (x, (4,), row, -row),
    "rms_norm": (x / 1e4, (4,), row),
    "batch_norm": (image, -row, row, x[0, 2], x[0, 3]),
    "group_norm": (image, 2, row, -row),
    "cross_entropy": (x[0], index),
    "istft": (image[0, :3, :, :2].contiguous(), 4, 2, 4, row),
}
ARGUMENTS = {op: arguments for ops, arguments in PLAIN_CALLS.items() for op in ops.split()}
MAKERS = ("zeros", "ones", "full", "arange", "eye")

NUMBERS = [None, True, -1, 0, 1, 3, 2**70, -0.5, 1.0, np.nan, np.inf, "elementwise_mean"]
SEQUENCES = [(), (4,), (True,), (4.0,), (-4,), (2, 2), (2**40, 2**20), [row, row.double()]]
TENSORS = [x, x[0], row, row[0], row[:1], row[:, None], x[:, :0], x.new_ones(4, 0, 4), image.mT]
TENSORS += [x.double(), row.double(), index, index + 4, -index, index.byte(), row > 0.5, row / 0]
TENSORS += [x.to("meta"), row.to("meta"), x.numpy()]
TENSORS += [boxes[:0], boxes + 1, boxes - 0.5, boxes + 0.5, boxes.sqrt().log(), boxes * 1e5]


def plain_call(op):
    options = {"backend": "torch"} if op in MAKERS else {}
    call = inspect.signature(OPS[op].function).bind(*ARGUMENTS.get(op, (x,)), **options)
    call.apply_defaults()
    return list(call.args), call.kwargs


def outcome(function, args, kwargs):
    torch.default_generator.manual_seed(0)
    load_backend("numpy").manual_seed(0)
    try:
        results = trees.leaves(function(*args, **kwargs))
        return [torch.tensor(y.copy()) if type(y) is np.ndarray else y for y in results]
    except tc.Error as error:
        return type(error)


def differs(found, expected):
    if type(found) is not list or type(expected) is not list:
        return found is not expected
    try:
        torch.testing.assert_close(found, expected, equal_nan=True)
    except AssertionError:
        return True
    return False


@pytest.mark.parametrize("op", sorted(SHORTCUTS))
def test_a_plain_call_needs_no_checks(op, monkeypatch):
    function, (args, kwargs) = OPS[op].function, plain_call(op)
    expected = outcome(function.__wrapped__, args, kwargs)
    monkeypatch.setattr(OPS[op], "definition", None)
    torch.testing.assert_close(outcome(function, args, kwargs), expected)


@pytest.mark.parametrize("op", sorted(SHORTCUTS))
def test_an_odd_argument_is_treated_as_the_checks_do(op):
    function, (args, kwargs) = OPS[op].function, plain_call(op)
    differences = []
    places = [*range(len(args)), *kwargs]
    for place, value in itertools.product(places, NUMBERS + SEQUENCES + TENSORS):
        call = list(args), dict(kwargs)
        call[type(place) is str][place] = value
        found, expected = (outcome(f, *call) for f in (function, function.__wrapped__))
        if differs(found, expected):
            differences.append(f"{place}={value!r}: {found} for {expected}")
    assert not differences, "\n".join(differences)
