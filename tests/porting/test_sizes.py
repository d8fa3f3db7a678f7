"""A port is right at every size that it serves, however far from the example."""

import builtins
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import oneflow as flow
import pytest
import torch

import tensorcompat as tc
from support import size_programs
from support.nnabla_helpers import assert_close, fresh_scope, values

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")
FRAMEWORKS = ("torch", "oneflow", "nnabla")
pytestmark = pytest.mark.filterwarnings("ignore:.*(plain number|batch size is fixed)")


@pytest.mark.parametrize(
    ("framework", "count"), [("numpy", 40), ("nnabla", 30), ("oneflow", 16), ("torch", 16)]
)
def test_drawn_size_arithmetic_is_right_or_refused(framework, count):
    served, refused = np.sum([size_programs.outcomes(seed, framework) for seed in range(count)], 0)
    assert served > refused > 0


def ported(source, framework, *example, dynamic=None):
    inputs = (tc.asarray(values(*example), framework),)
    net = tc.port(source, inputs, to="numpy", dynamic={0: 1} if dynamic is None else dynamic)

    def check(*shapes):
        for x in (values(*shape) for shape in shapes):
            assert_close(net(x), tc.to_numpy(source(tc.asarray(x, framework))))

    return net, check


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    "line",
    [
        "pad(x, -x.shape[1] % 64)",
        "x[:, : round(x.shape[1], -1)]",
        "x[:, : int(x.shape[1] * 0.75)]",
        "x * math.floor(x.shape[1] * 0.1 * 3)",
        "x[:, x.shape[1] // 2]",
        "x * x[:, ::3].shape[1]",
    ],
)
def test_arithmetic_on_a_size_is_followed_to_any_size(framework, line):
    source = size_programs.model_of(f"def model(x): return {line}", framework)
    _, check = ported(source, framework, 2, 20)
    check((1, 25), (2, 30), (3, 35), (2, 64), (2, 100), (1, 20_000), (2000, 20))


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    "condition",
    [
        "n > 300",
        "isinstance(n, int) and n > 300",
        "type(n) is int and n > 300",
        "b == 1 and n > 300",
        "n // 100 == 4",
    ],
)
def test_the_branch_that_was_not_recorded_is_refused(framework, condition):
    code = f"def model(x):\n b, n = x.shape\n return x[:, :300] if {condition} else x * 1.0"
    net, check = ported(size_programs.model_of(code, framework), framework, 2, 20)
    check((2, 300), (70, 5))
    with pytest.raises(tc.ArgumentError, match=r"serves only sizes for which|at least 2"):
        net(values(1, 400))


@pytest.mark.parametrize("framework", ["oneflow", "nnabla"])
def test_a_size_that_numpy_gets_is_served_only_where_it_was_recorded(framework):
    def source(x):
        late = np.arange(x.shape[1], dtype="float32").sum() > 1000
        return x * float(len(np.zeros(x.shape[1]))) + float(late)

    with pytest.warns(UserWarning, match=r"x_1 as a plain number at .*test_sizes.py:\d+"):
        net, check = ported(source, framework, 2, 20)
    check((1, 2), (500, 45))
    with pytest.raises(tc.ArgumentError, match="x_1 <= 45"):
        net(values(2, 46))


def test_sizes_after_strides_follow_the_image():
    def source(x):
        small = PF.convolution(x, 4, (3, 3), (1, 1), (2, 2))
        gate = F.average_pooling(small, small.shape[2:])
        return F.interpolate(small * gate, output_size=x.shape[2:], mode="linear")

    _, check = ported(source, "nnabla", 1, 2, 16, 16, dynamic={0: [2, 3]})
    check((2, 2, 21, 40), (1, 2, 3, 1500))


def test_a_loop_that_ends_on_an_error_does_not_drop_columns():
    def source(x):
        return sum(column for column in x[:, :30].T)

    with pytest.raises(tc.PortError, match="x_1 as a plain number"):
        ported(source, "oneflow", 2, 20)


def test_each_mode_has_its_own_least_batch():
    source = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    net, x = tc.port(source, (torch.randn(4, 3),), to="numpy"), values(1, 3)
    assert_close(net.eval()(x), source.eval()(torch.tensor(x)).detach())
    with pytest.raises(tc.ArgumentError, match="batch"):
        net.train()(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: flow.nn.functional.unfold(x, (2, 3), dilation=2),
        lambda x: flow.nn.functional.max_unpool2d(
            *flow.nn.functional.max_pool2d(x, 2, return_indices=True), 2, 2
        ),
        lambda x: flow.nn.functional.sparse_softmax_cross_entropy(flow.tensor([5]), x[0, 0, :1]),
    ],
)
def test_trying_a_size_that_oneflow_cannot_take_does_not_end_the_process(call):
    try:
        _, check = ported(call, "oneflow", 1, 1, 6, 6, dynamic={0: 3})
    except tc.PortError as error:
        assert "x_3" in str(error)
    else:
        check((1, 1, 6, 6))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_capture_leaves_the_built_ins_and_the_framework_as_they_were(framework):
    def source(x):
        return x * int(x.shape[1] * 0.5) * math.sqrt(len(x.shape))

    before = dict(globals()), vars(nn.Variable)["shape"], vars(flow.Tensor)["shape"], sys.gettrace()
    ported(source, framework, 2, 20)
    assert (
        globals(),
        vars(nn.Variable)["shape"],
        vars(flow.Tensor)["shape"],
        sys.gettrace(),
    ) == before
    assert int is builtins.int


@pytest.mark.parametrize("framework", ["oneflow", "nnabla"])
def test_a_slice_that_is_compared_with_its_limit_is_guarded(framework):
    limit = int("300")  # Equal to the slice's bound, but another object.

    def source(x):
        return x * 2.0 if x[:, :300].shape[1] == limit else x + 1.0

    net, check = ported(source, framework, 2, 320)
    check((2, 300), (2, 5000))
    with pytest.raises(tc.ArgumentError, match="x_1 >= 300"):
        net(values(2, 299))


def test_a_branch_for_a_plain_size_of_one_is_not_judged_at_one_length():
    def source(x):
        return x[:, :300] if len(np.zeros(x.shape[0])) == 1 else x * 1.0

    net, check = ported(source, "nnabla", 2, 20)
    check((2, 400))
    with pytest.raises(tc.ArgumentError, match="at least 2"):
        net(values(1, 400))


@pytest.mark.parametrize("framework", ["oneflow", "nnabla"])
def test_a_size_that_another_thread_reads_counts_as_a_plain_number(framework):
    def source(x):
        with ThreadPoolExecutor(1) as pool:
            length = pool.submit(lambda: x.shape[1]).result()
        return x * 2.0 if length > 50 else x + 1.0

    net, check = ported(source, framework, 2, 20)
    check((3, 24))
    with pytest.raises(tc.ArgumentError, match="x_1 <= "):
        net(values(2, 51))


@pytest.mark.parametrize(
    "index",
    [
        lambda x: x.masked_fill(x > 1, 0.0).topk(2, 1)[1],
        lambda x: flow.where(x[:, :2] > 0, x.argmax(1, keepdim=True), x.argmin(1, keepdim=True)),
    ],
)
def test_an_index_that_a_mask_has_chosen_keeps_the_batch_free(index):
    def source(x):
        picked = x[0][index(x)]
        return picked.reshape(picked.shape[0], -1)

    _, check = ported(source, "oneflow", 2, 20, dynamic={})
    check((700, 20))


def test_the_parts_of_a_tensor_of_unknown_shape_are_counted_at_each_size():
    def source(x):
        index = (x > 0) * x.argmax(1, keepdim=True)
        return sum(part.sum(1) for part in x[0][index].split(40, 1))

    net, check = ported(source, "oneflow", 2, 20)
    check((2, 20))
    with pytest.raises(tc.ArgumentError, match="serves only sizes"):
        net(values(2, 41))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: flow.Tensor(x.size()).fill_(1),
        lambda x: flow.FloatTensor(x.size()).fill_(1),
        lambda x: flow.LongTensor(x.shape[0], 3).fill_(1),
        lambda x: flow.Tensor(flow.Size([4, 6])).fill_(1),
        lambda x: flow.Tensor(tuple(x.shape)),
        lambda x: flow.tensor(x.shape),
    ],
)
def test_oneflows_constructors_tell_sizes_from_data(make):
    _, check = ported(lambda x: x + make(x).sum(), "oneflow", 2, 20)
    check((2, 20), (700, 3))


def test_the_shape_of_a_tensor_that_was_made_unseen_counts_as_plain_numbers():
    def source(x):
        return x * 2.0 if flow.nn.Parameter(x.detach()).shape[1] > 300 else x + 1.0

    net, check = ported(source, "oneflow", 2, 20)
    check((3, 24))
    with pytest.raises(tc.ArgumentError, match="x_1 <= "):
        net(values(2, 301))
