import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import tensorcompat as tc

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 6, 3, 4)).astype("float32")
HALVES = (RNG.integers(-4, 5, X.shape) / 2).astype("float32")
P, Q = RNG.random((2, *X.shape), "float32")
EDGES = np.array([0, 1, 0, 1, 1e-20, 1e-13, 1e-11, 0.5], "float32")
LABELS, CLASSES = np.array([[1, 1, 2], [3, 2, 9], [2, 1, 3]]), RNG.integers(0, 3, (6, 4))


def spelt(ops, x, *args, **options):
    return ops.ctc_loss(ops.log_softmax(x, -1), *args, **options)


# `ops` is tc or torch.nn.functional. The first array gets a gradient.
CALLS = [
    (lambda ops, x, y, w: ops.nll_loss(x, y, w, ignore_index=1), X, CLASSES, P[0, :, 0]),
    (lambda ops, x, y: ops.smooth_l1_loss(x, y, beta=0.5), HALVES, HALVES[::-1].copy()),
    (lambda ops, x, y: ops.smooth_l1_loss(x, y, beta=0.0), HALVES, HALVES[::-1].copy()),
    (lambda ops, x, y: ops.huber_loss(x, y, "none", 1.5), HALVES, HALVES[::-1].copy()),
    (lambda ops, x, y, w: ops.huber_loss(x, y, weight=w), X, Y, P),
    (lambda ops, x, y: ops.kl_div(x, y, reduction="batchmean"), X, P * (Q > 0.3)),
    (lambda ops, y, x: ops.kl_div(x, y, reduction="sum"), P, X),
    (lambda ops, y, x: ops.kl_div(x, y, reduction="none", log_target=True), X, Y),
    (lambda ops, x, y, w: ops.binary_cross_entropy(x, y, w), P, Q, Q[0]),
    (lambda ops, y, x: ops.binary_cross_entropy(x, y), P, Q),
    (lambda ops, x, y: ops.binary_cross_entropy(x, y, reduction="none"), EDGES, EDGES[::-1].copy()),
    (lambda ops, x, y: spelt(ops, x, y, (6, 4, 5), (3, 2, 0)), X, LABELS),
    (lambda ops, x, y: spelt(ops, x, y, (3, 6, 2), (3, 1, 3), 0, "none", True), X, LABELS),
    (lambda ops, x, y: spelt(ops, x, y, (6, 6, 5), (2, 0, 1), 3, "sum"), X, LABELS[0]),
]


@pytest.mark.parametrize("at", range(len(CALLS)))
def test_values_and_gradients_are_torchs(backend, at):
    call, *arrays = CALLS[at]
    x, *rest = map(torch.tensor, arrays)
    expected = call(F, x.requires_grad_(), *rest)
    expected.sum().backward()
    first, *others = (tc.asarray(array, backend) for array in arrays)
    out, pullback = tc.vjp(lambda x: call(tc, x, *others), first)
    assert_allclose(tc.to_numpy(out), expected.detach(), 1e-5, 1e-6)
    assert_allclose(tc.to_numpy(pullback(tc.ones_like(out))[0]), x.grad, 1e-5, 2e-6)


def test_ctc_sums_over_all_paths_also_for_scores_that_are_not_normalised(backend):
    x = torch.tensor(3 * X[:4, 0, :3] + 50, requires_grad=True)
    paths = [
        path
        for path in itertools.product(range(3), repeat=4)
        if [label for label, _ in itertools.groupby(path) if label] == [1, 2]
    ]
    expected = -x.double()[range(4), torch.tensor(paths)].sum(1).logsumexp(0)
    expected.backward()
    labels = tc.asarray([1, 2], backend)
    out, pullback = tc.vjp(lambda x: tc.ctc_loss(x, labels, 4, 2, 0, "sum"), tc.asarray(x, backend))
    assert_allclose(tc.to_numpy(out), expected.item(), 1e-6)
    assert_allclose(tc.to_numpy(pullback(tc.ones_like(out))[0]), x.grad, 1e-4)


def test_ctc_follows_the_lengths_that_a_static_graph_is_fed():
    lengths = tc.asarray([1, 1, 1], "nnabla")
    x, labels = tc.asarray(X, "nnabla"), tc.asarray(LABELS[0], "nnabla")
    loss = tc.ctc_loss(x, labels, (6, 5, 4), lengths)
    lengths.d = [2, 0, 1]
    assert_allclose(tc.to_numpy(loss), tc.ctc_loss(X, LABELS[0], (6, 5, 4), (2, 0, 1)), 1e-5)
    lengths.d = [2, 1, 1]
    with pytest.raises(tc.ArgumentError, match="add up to the 3 labels"):
        tc.to_numpy(loss)


def test_a_torch_model_is_ported_with_one_node_for_each_loss_and_any_length():
    def losses(x, y, labels, durations, lengths):
        logs = x.log_softmax(-1)
        return (
            *(loss(x, y) for loss in (F.huber_loss, F.smooth_l1_loss)),
            F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
            F.kl_div(logs, y, reduction="sum", log_target=True),
            F.nll_loss(logs.transpose(0, 1)[0], lengths),
            F.ctc_loss(logs.transpose(0, 1), labels, durations, lengths),
        )

    integers = LABELS % 3 + 1, np.array([2, 1, 2]), np.array([1, 0, 1])
    inputs = [
        torch.tensor(x) for x in (X.swapaxes(0, 1).copy(), Y.swapaxes(0, 1).copy(), *integers)
    ]
    model = tc.capture(losses, tuple(inputs), {0: 1, 1: 1})
    called = [node.op for node in model._program.graph("eval").nodes if node.op != "input"]
    assert len(called) < 15 and sum("loss" in op for op in called) == 4, called
    longer = [*(x.repeat(1, 3, 1) for x in inputs[:2]), *inputs[2:]]
    torch.testing.assert_close(model.build("torch")(*longer), losses(*longer))
