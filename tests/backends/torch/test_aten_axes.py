"""Each line is compared with eager torch, in value, dtype and gradient, at other sizes."""

import numpy as np
import pytest

import tensorcompat as tc
from support.aten_cases import assert_ports, lines, recorded
from tensorcompat.porting.ported_module import build

REDUCTIONS = """
    x.sum(), x.sum((0, 1), True), mask.sum(0), x.mean(-1), x.mean(), t.prod(1), x.prod()
    x.sum(1, dtype=torch.float64), i.mean(0, dtype=torch.float32), t.count_nonzero(1), m.trace()
    t.amax(1), t.amin(), t.max(), t.min(), t.max(1), t.min(0, True), mask.max(1), i.aminmax(dim=1)
    t.argmax(), t.argmin(1, True), mask.any(), mask.all(1), t.any((0, 1)), x.logsumexp(1)
    x.var(), x.var(1), x.std(0, False), x.std(correction=2), torch.var_mean(x, 1, keepdim=True)
    torch.std_mean(x), t.norm(), t.norm(1, 1), t.norm(inf, 1), torch.linalg.norm(x, dim=0)
    torch.linalg.norm(image, "fro", (2, 3)), torch.linalg.matrix_norm(m, 1), x.dist(y, 3)
    F.normalize(quiet + 0 * quiet[0]).tanh() * 1e-12, x.renorm(2, 0, 1.5)
    odd.clamp(-2, 2).nansum(1), odd.clamp(-2, 2).nanmean()
    x.cumsum(1), mask.cumsum(0), t.cumprod(1), j.cumprod(1), x.logcumsumexp(1), x.diff()
    t.cumprod(0), wave.logcumsumexp(1)
    t.cummax(1), odd.cummin(1), wave.cummax(1)
"""
ORDERING = """
    t.sort(stable=True), x.sort(0, True), t.argsort(dim=1, descending=True, stable=True), x.msort()
    x.topk(2), x.topk(1, 0, False), wave.topk(wave.shape[1] // 2), x.kthvalue(2), x.argsort()
    t.median(), t.median(1), odd.median(1), odd.nanmedian(1, True), odd.nanmedian(), i.median()
    t.mode(), j.mode(0, True)
    x.quantile(0.3), x.quantile(torch.tensor([0.1, 0.75]), 1, True), x.quantile(p[0], 0)
    x.quantile(0.3, 1, interpolation="nearest"), x.nanquantile(0.3, 1, interpolation="midpoint")
    torch.searchsorted(t.sort()[0], u), torch.searchsorted(v.sort()[0], odd, side="right")
    torch.bucketize(t, torch.tensor([-1, 0, 0.5]), right=True, out_int32=True)
"""
INDEXING = """
    m[j], x[:, j[0] - 6], image[:, j[0] % 4, :, j[1]], x[torch.arange(x.shape[0]), labels]
    x.gather(1, j[:, :2]), x.index_select(1, labels), m.take(j - 9), F.one_hot(j, 6)
    x.take_along_dim(j[:1], 1), m.take_along_dim(j), x[:1].take_along_dim(j, -1)
    x.scatter(1, j, y), x.scatter(1, j[:, :2], p.detach())
    x.scatter(1, j, 2), i.scatter(1, j, j)
    x.scatter_add(1, j, y), x.clone().scatter_(1, j[:, :1], -inf).softmax(1)
    t.scatter_reduce(1, j, u, "sum", include_self=False), t.scatter_reduce(1, j, u, "mean")
    t.scatter_reduce(1, j, u, "amax"), i.scatter_reduce(1, j, j, "mean", include_self=False)
    t.scatter_reduce(1, j, u, "amin", include_self=False), i.scatter_reduce(1, j, j, "amax")
    t.scatter_reduce(1, j, u, "prod"), x.scatter_reduce(1, j, y, "prod", include_self=False)
    m.index_add(0, labels, x, alpha=2), x.index_copy(1, v.argsort()[:2], y[:, :2])
    x.index_fill(-1, labels, 2), x.index_fill(1, labels, v[0]), m.index_reduce(0, labels, x, "amax")
    x.masked_scatter(mask, y), m.put(j - 3, x, True), m.put(v.argsort(), v)
    F.embedding_bag(j, m), F.embedding_bag(j, m, mode="max", padding_idx=2)
    F.embedding_bag(j, m, mode="sum", per_sample_weights=x)
    F.embedding_bag(j[0], m, torch.tensor([0, 2, 2, 6]), include_last_offset=True, padding_idx=-1)
"""
SELECTIONS = """
    x[mask], x.masked_select(mask[0]), x.masked_select(mask), t.nonzero(), torch.where(mask)
    x.repeat_interleave(labels, 0), torch.repeat_interleave(j[0].int())
    labels.bincount(minlength=3), j[0].bincount(v.detach())
    i.unique(return_inverse=True, return_counts=True), j.unique(), F.one_hot(labels)
    mask.long().unique_consecutive(return_inverse=True, return_counts=True)
"""
MATRICES = """
    m.inverse(), m.matrix_power(5), m.matrix_power(0), torch.linalg.solve(m, v)
    torch.linalg.solve(image[:, 0, :3, :3], m[None, :2, :3], left=False)
    m.det(), image[:, 0, :3, :3].slogdet(), (m + 4 * torch.eye(6)).logdet()
    torch.cholesky_solve(pairs, m.triu() + 4 * torch.eye(6), True), m.matrix_power(-2)
    (m[:3, :3] * (v[:3] != v[0])).det(), m[:1, :1].det()
    torch.linalg.cholesky(pairs @ pairs.mT + torch.eye(6))
    torch.linalg.solve_triangular(m, pairs, upper=False, unitriangular=True)
"""
REARRANGING = """
    x.flip(0, 1), x.roll(2), x.roll((1, -2), (0, 1)), x.tril(), mask.triu(1), x.rot90(), x.fliplr()
    x.repeat_interleave(2, 1), x.repeat_interleave(2), v.repeat_interleave(x.shape[0], 0)
    x.repeat_interleave(torch.tensor([1, 0, 2, 3, 0, 1]), 1, output_size=7)
    v.diag(), v.diag(-1), m.diag(1), x.diag_embed(1), x.diag_embed(-2, 2, 0), x[:, 0].diagflat()
    F.pad(x, (1, -2), value=3), F.pad(series, (2, 3), "reflect"), F.pad(mask, (1, 0), value=True)
    F.pad(image, (1, 2, 0, 1), "replicate"), F.pad(image, (1, 2, 0, 1), "circular")
    F.pad(wave, (0, -wave.shape[1] % 5)), m.diagonal_scatter(v[1:], 1), x[:, [0, 2]]
    F.pixel_shuffle(image, 2), F.pixel_unshuffle(image[..., :6], 3), F.channel_shuffle(image, 2)
"""
PRODUCTS = """
    torch.einsum("bi,ij->bj", x, m), torch.einsum("...i,...i", x, y), v.dot(v), m.mv(v)
    torch.tensordot(image, m, ([2], [0])), x.inner(m), v.outer(x[:, 0]), torch.kron(m, m[:2])
    v.addmv(m, v, beta=2), m.addr(v, v, alpha=2), m.addbmm(pairs, pairs.mT, beta=0)
    F.bilinear(x[:, :2], y[:, :3], kernel[:, :, :, 0, 0], v[:4]), torch.linalg.vecdot(x, y)
    torch.linalg.cross(x[:, :3], y[:, 3:]), torch.linalg.multi_dot([x, m, m])
    F.cosine_similarity(x, y), F.cosine_similarity(x[:, None], m, -1, 3.0)
    F.cosine_similarity(x, y[:, :1]), F.pairwise_distance(x, y), F.pdist(m)
    torch.cdist(x, m), torch.cdist(t, t, 1), torch.cdist(t, t), torch.cdist(x, m.repeat(5, 1))
"""
LOSSES = """
    F.mse_loss(x, y), F.l1_loss(t, u, reduction="sum"), F.huber_loss(t, u, "none", 0.5)
    F.smooth_l1_loss(t, u), F.smooth_l1_loss(t, u, beta=0), F.soft_margin_loss(x, j % 2 * 2.0 - 1)
    F.cross_entropy(x, labels, v.abs().detach(), label_smoothing=0.1), F.cross_entropy(x, p)
    F.nll_loss(x, labels, v.abs().detach()), F.nll_loss(pairs, j[:, :2], ignore_index=2)
    F.nll_loss(v, labels[0], reduction="none"), F.nll_loss(image[:, :, :1, :6], j[:, None] % 4)
    F.binary_cross_entropy(p, y.sigmoid(), v.detach()), F.kl_div(x, p, reduction="batchmean")
    F.binary_cross_entropy(t.clamp(0, 1), mask.float(), reduction="none")
    F.binary_cross_entropy_with_logits(x, p, pos_weight=v.abs().detach())
    F.kl_div(x, y, reduction="sum", log_target=True), F.kl_div(x, mask.float(), reduction="none")
    F.poisson_nll_loss(x, 4 * p, full=True), F.hinge_embedding_loss(t, j % 2 * 2 - 1)
    F.margin_ranking_loss(t, u, j % 2 * 2 - 1), F.triplet_margin_loss(x, y, p, swap=True)
    F.cosine_embedding_loss(x, y, labels % 2 * 2 - 1), F.multilabel_soft_margin_loss(x, p)
    F.multi_margin_loss(t, labels), F.multi_margin_loss(x, labels, 2, weight=v.detach())
    F.gaussian_nll_loss(x, y, t.abs(), eps=0.1), F.gaussian_nll_loss(x, y, p[:, 0], True, 0, "none")
    F.multilabel_margin_loss(t, j - 1)
    F.ctc_loss((m[:, None] * x).log_softmax(2), j.clamp(1), labels % 2 + 5, labels % 3)
    F.ctc_loss(m[:, None] * x, j[mask] % 3, j[:, 0] + 1, mask.sum(1), 5, "none", True)
    F.ctc_loss(m.log_softmax(1), j[0, :3].clamp(1), (6,), (3,), reduction="sum")
"""
REFUSED = {
    "F.embedding_bag(j, m, scale_grad_by_freq=True)": "scales gradients by frequency",
    "as_complex(pairs).as_strided((2,), (1,))": "addresses complex memory as real",
    "special.bessel_y0(x)": "aten.special_bessel_y0: it has no translation",
}


@pytest.mark.parametrize(
    "expression",
    lines(
        REDUCTIONS + ORDERING + INDEXING + SELECTIONS + MATRICES + REARRANGING + PRODUCTS + LOSSES
    ),
)
def test_matches_torch(expression):
    assert_ports(expression)


@pytest.mark.parametrize("expression", REFUSED)
def test_refuses_by_name(expression):
    with pytest.raises(tc.PortError, match=REFUSED[expression]):
        recorded(expression)


def test_a_size_from_values_is_read_anew_at_each_call(array):
    net = build(recorded("x.repeat_interleave(labels, 0)"), {}, array.backend, "eval")
    x = np.arange(12, dtype="float32").reshape(2, 6)
    for counts in ([1, 2], [2, 1], [0, 4], [3, 3]):
        (out,) = net(x=array(x), labels=array(counts))
        np.testing.assert_array_equal(tc.to_numpy(out), x.repeat(counts, 0))


def test_a_recurrent_cell_may_have_one_bias():
    assert_ports(
        "torch.gru_cell(x, y[:, :2], torch.eye(6), torch.ones(6, 2), None, y[0]), torch.lstm_cell("
        "x, (y[:, :1], y[:, 1:2]), torch.eye(4, 6), torch.ones(4, 1), y[0, :4], None)"
    )
