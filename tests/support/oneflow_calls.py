"""Calls of OneFlow, by family. Each parameter's name says which tensor it gets."""

import functools
import itertools

import numpy as np
import oneflow as flow
from oneflow import nn
from oneflow.nn import functional as F

_random = np.random.default_rng(0)


def _normal(*shape):
    return _random.standard_normal(shape).astype("float32")


TENSORS = {
    "x": _normal(2, 3, 4),
    "y": _normal(2, 3, 4),
    "m": _normal(3, 4),
    "n": _normal(3, 4),
    "v": _normal(4),
    "c": _normal(3),
    "image": _normal(2, 4, 7, 6),
    "volume": _normal(2, 2, 5, 4, 5),
    "wave": _normal(2, 4, 9),
    "grid": _normal(2, 3, 2, 2) * 0.7,
    "theta": _normal(2, 2, 3),
    "share": _random.uniform(0.05, 0.95, (3, 4)).astype("float32"),
    # Ties, and the points at which activations bend.
    "kinks": np.float32([[0, 0, -1, 1], [6, 6, 3, -3], [0.5, -0.5, 2.5, 2.5]]),
    "whole": np.int64([[-7, 7, 0, 3], [5, -2, -9, 4], [1, 8, 6, -1]]),
    "label": np.int64([2, 0, 3]),
    "index": np.int64([[2, 0], [1, 3], [0, 1]]),
    "mask": _normal(3, 4) > 0,
    "huge": np.float32([1e20, -3e37, 4, 9]),
    "certain": np.float32([[0, 1, 0, 1], [0.5, 1, 0, 1], [0, 0, 1, 0.25]]),
    "repeated": np.int64([[1, 1], [0, 0], [1, 1]]),
    # Points on the borders of an image of 4 by 4, and halfway between its pixels.
    "borders": np.float32([-1.25, -1, -0.5, 0, 0.5, 1, 1.25, -0.75] * 3).reshape(2, 3, 2, 2),
}


def written(write):
    """A call that gives the tensor on which `write` has worked, and a view from before."""

    def call(m, n, mask, label):
        target = m * 1
        row = target[1]
        write(target, n, mask, label)
        return target, row

    return call


def _set(key, value):
    return written(lambda t, *given: t.__setitem__(key(*given), value(*given)))


def _methods(names, *args):
    return lambda share: [getattr(share, name)(*args) for name in names.split()]


def _without_gradient(m, n):
    with flow.no_grad():
        fixed = (m * n).exp()
    return fixed * m


ARITHMETIC = [
    _methods("abs acos asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor log log10"),
    _methods("log1p log2 neg reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh"),
    lambda kinks: (kinks.abs(), kinks.asinh(), kinks.round(), kinks.sign(), (kinks + 5).acosh()),
    lambda m: (m * 3).trunc(),
    lambda x, v: (x + v, x - v, x * v, x / v, 2 + x, 2 - x, 2 * x, 2 / x, -x, abs(x), x / 3),
    lambda x, v: (flow.add(x, v, alpha=2), flow.sub(x, 3, alpha=2), flow.mul(input=x, other=v)),
    lambda share, m: (share**m, share**2, 2**m, share.pow(-0.5), flow.atan2(m, share)),
    lambda m, share: (m // share, m // 0.3, m % 0.3),
    lambda m, share: m % share,
    lambda whole: (whole // 2, whole % 3, whole // (whole * whole + 1), whole // (whole * 0 + 2)),
    lambda whole: (-whole, whole / 2, whole * 0.5, whole + 1, whole**2, whole.abs(), whole.sign()),
    lambda whole: (whole > 0.5, whole >= 0.5, whole == 0.5, whole < -0.5),
    lambda whole, m, mask: (whole + m, mask * m, mask + 1, 1 - mask.float(), mask * whole),
    lambda m, n: (m < n, m <= 0, m > n, m >= 0, m == m, m != n, m.gt(0), flow.eq(m, n)),
    lambda mask, m: (~mask, mask & (m > 0), mask | (m > 0), mask ^ (m > 0), m.logical_and(mask)),
    lambda kinks: (kinks.clamp(0, 1), kinks.clip(max=1), kinks.clamp_min(0), kinks.clamp_max(1)),
    lambda m, n: (flow.maximum(m, n), flow.minimum(m, n), flow.max(m, n), m.min(n)),
    lambda kinks, m: flow.maximum(kinks, m * 0),
    lambda kinks, m: flow.minimum(kinks, m * 0),
    lambda kinks, v: flow.maximum(kinks, v * 0),
    lambda m, n, share: (m.addcmul(n, share, value=2), flow.addcdiv(m, n, share, value=0.5)),
    lambda m, v: flow.logaddexp(m, v),
    lambda m, n, mask: (flow.where(mask, m, n), flow.where(mask, 1.0, n), flow.where(mask, 1, 0)),
    lambda x, mask: x.masked_fill(mask, -5.0),
    lambda m: (m.log().isnan(), (m / 0).isinf(), flow.isfinite(m.log()), m.isclose(m.abs())),
    lambda m, whole: (m.double() * 2, m.long(), m.bool(), whole.int(), whole.type_as(m), m.to(m)),
    lambda m: (m.type(flow.LongTensor), m.to("cpu", flow.float64), m.cpu(), m.contiguous()),
]

ACTIVATIONS = [
    *(
        lambda kinks, m, layer=layer: (layer(kinks * 1), layer(m * 3))
        for layer in (
            *(nn.ReLU(), nn.ReLU(True), nn.ReLU6(), nn.LeakyReLU(0.2), nn.LeakyReLU(0.2, True)),
            *(nn.ELU(0.7), nn.CELU(0.7), nn.SELU(), nn.GELU(), nn.SiLU(), nn.Mish()),
            *(nn.Hardswish(), nn.Hardsigmoid(), nn.Hardtanh(), nn.Hardshrink(), nn.Softshrink()),
            *(nn.Softplus(2, 5), nn.Softsign(), nn.LogSigmoid(), nn.Threshold(0.5, 2), nn.GLU()),
            *(nn.Softmax(), nn.LogSoftmax(-1), nn.GELU("tanh"), nn.QuickGELU()),
        )
    ),
    lambda x, c, kinks, v: (F.prelu(x, c), F.prelu(kinks, v), F.prelu(x, c[:1])),
    lambda x: (x.softmax(-1), F.softmax(x), F.log_softmax(x, dim=1), x.gelu(), F.softplus(x)),
]

REDUCTIONS = [
    lambda x: (x.sum(), x.sum(1), x.sum([0, 2], keepdim=True), x.mean(), flow.mean(x, dim=(1, 2))),
    lambda x: (x.prod(), x.prod(1), flow.prod(x, [0, 2], True), x.logsumexp(1), x.nansum(1)),
    lambda x: (x.var(), x.var(1, False), x.std(dim=(0, 1), keepdim=True), flow.std(x, 2, False)),
    lambda kinks: (kinks.max(), kinks.min(), kinks.max(1), kinks.min(0, True), kinks.amax(1)),
    lambda x: (x.max(dim=1).values, x.amin((0, 1)), x.argmax(), x.argmin(1, keepdim=True)),
    lambda mask, whole: (mask.any(), mask.all(1), mask.sum(1), whole.int().sum(0), whole.any(0)),
    lambda x, whole: (x.cumsum(1), x.cumprod(-1), x.cumprod(1), whole.cumsum(0)),
    lambda x: (x.sort(1), x.sort(descending=True), x.argsort(1), x.topk(2, 1), flow.topk(x, 2)),
    lambda x: (x.topk(2, -1, largest=False), x.median(), x.median(1), x.median(2, True)),
    lambda x, m: (x.norm(), x.norm(2, -1, True), x.norm(1, 1), m.norm(1), flow.norm(m, dim=0)),
    lambda m: [flow.linalg.norm(m, order) for order in ("fro", 1, -1, np.inf)],
    lambda x: (flow.linalg.vector_norm(x, 3, 1), flow.linalg.matrix_norm(x), x.norm(dim=(1, 2))),
    lambda x: (F.normalize(x), F.normalize(x, 1.0, -1), F.normalize(x * 1e-7, dim=-1)),
    lambda x, y, m: (F.cosine_similarity(x, y), F.cosine_similarity(x, m, -1)),
    lambda m, n: (F.pairwise_distance(m, n), nn.PairwiseDistance(1, keepdim=True)(m, n)),
]

SHAPES = [
    lambda x, y: (x.reshape(6, 4), x.view(-1), flow.reshape(x, (4, -1)), x.view(y.shape[::-1])),
    lambda x, y: (x.flatten(1), x.flatten(1, 1), x.flatten().view_as(y), x.flatten().reshape_as(y)),
    lambda x, m: (x.permute(2, 0, 1), x.permute((1, 0, 2)), x.transpose(-1, 0), x.T, m.t()),
    lambda x: (x.swapaxes(0, 1), flow.movedim(x, 0, -1), flow.movedim(x, (0, 1), (2, 0))),
    lambda x: (x.unsqueeze(-1), x[:, None].squeeze(1), x[None].squeeze(), x.squeeze(0)),
    lambda v, x: (v.expand(2, -1), v.expand_as(x), flow.broadcast_to(v, (3, 4))),
    lambda v, x: flow.broadcast_tensors(v, x),
    lambda m: (m.repeat(2, 1, 2), m.tile(2), m.repeat(1, 1), m.repeat_interleave(2, 0)),
    lambda m: (m.repeat_interleave(2), flow.repeat_interleave(m, flow.tensor([1, 2, 1]), 0)),
    lambda x: (x.flip(1), flow.flip(x, [0, 2]), x.roll(1), flow.roll(x, (1, -1), (1, 2))),
    lambda x, y: (flow.cat([x, y], -1), flow.cat((x,)), flow.stack([x, y], dim=1)),
    lambda m, v, c: (flow.hstack([v, c]), flow.vstack([m, v]), flow.column_stack([m, c])),
    lambda m, v: (flow.dstack([m, m]), flow.atleast_2d(v), flow.atleast_3d(m, v)),
    lambda x: (x.split(2, 1), x.split([1, 3], dim=-1), x.chunk(2, 1), x.chunk(3, 2), x.unbind(1)),
    lambda x: (flow.tensor_split(x, 3, 2), flow.tensor_split(x, [1], 1), flow.vsplit(x, 2)),
    lambda x: (*flow.hsplit(x, 3), *x),
    lambda v, c: (flow.meshgrid(v, c), flow.meshgrid(v, c, indexing="xy")),
    lambda m, v: (m.tril(), m.triu(1), m.diag(1), v.diag(), v.diag(-1), m.diagonal()),
    lambda x: (x.unfold(2, 2, 1), x.as_strided((3, 2), (5, 1), 2)),
    lambda image: [F.pad(image, (1, 2, 2, 0), mode) for mode in ("reflect", "replicate")],
    lambda x: (F.pad(x, (1, 0, 0, 2), value=3.0), F.pad(x, (-1, 1)), nn.ReflectionPad1d(2)(x)),
    lambda image: (nn.PixelShuffle(2)(image), nn.ZeroPad2d(1)(image), nn.Flatten()(image)),
    lambda image: (nn.Unfold(3, padding=1, stride=2)(image), F.unfold(image, (2, 3), dilation=2)),
    lambda wave: (
        nn.Fold((4, 4), 2)(wave),
        nn.Fold((5, 4), 2, padding=(1, 0), stride=(2, 1))(wave),
    ),
]

INDEXING = [
    lambda x: (x[0], x[-1, 1], x[:, 1:], x[..., ::2], x[None, :, -2:, None], x[:], x[1, 2, 3]),
    lambda x: (x[:2], x[:, :9], x[[1, 0]], x[:, [0, 2], [1, 3]], x[np.int64(1)], x[0][1:][0]),
    lambda x, label, index: (x[..., label], x[0, :, label], x[:, flow.arange(3), label]),
    lambda m, index: (m[:, index], m.T[index], m[flow.tensor([True, False, True])]),
    lambda x: (x.narrow(2, 1, 2), x.narrow(-1, -2, 2), flow.select(x, 1, -1)),
    lambda x: flow.slice(x, [[0, 1, 1], [None, None, None], [1, 4, 2]]),
    lambda m, index, label: (m.gather(1, index), m.index_select(1, label), F.one_hot(label, 5)),
    lambda m, index: (F.embedding(index, m.T.contiguous()), F.embedding(index, m.T * 1, 0)),
    lambda m, index: flow.gather_nd(m, index),
    lambda m, n, index: (flow.scatter(m, 1, index, n[:, :2]), (m * 1).scatter_(1, index, 2.0)),
    lambda m, n, index: flow.scatter_add(m, 1, index, n[:, :2]),
    lambda m, n, label: m.detach().index_add(1, label, n.data[:, :3] * 1, 2),
    lambda m, c, index: flow.tensor_scatter_nd_update(m, index, c),
    _set(lambda *_: (slice(1, None), 0), lambda n, *_: n[0, :2]),
    _set(lambda *_: (..., slice(None, None, 2)), lambda *_: 3),
    _set(lambda *_: slice(None), lambda n, *_: n[0]),
    _set(lambda n, mask, label: mask, lambda *_: 0.5),
    _set(lambda n, mask, label: mask[:, 0], lambda *_: 0.5),
    _set(lambda n, mask, label: (slice(None), label), lambda n, *_: n[:, :3] * 2),
    _set(lambda n, mask, label: label[:2], lambda n, *_: n[:2] * 2),
    _set(lambda n, mask, label: (None, 1), lambda n, *_: n[:1] * 2),
    _set(lambda n, mask, label: (1, label), lambda n, *_: n[0, :3] * 2),
]

WRITES = [
    written(lambda t, n, *_: t.add_(n).sub_(1).mul_(2).div_(3).clamp_(-0.5, 0.5)),
    written(lambda t, n, mask, _: t.masked_fill_(mask, 2.0).relu_()),
    written(lambda t, n, *_: t[0].add_(n[1])),
    written(lambda t, n, *_: t[:, 1:].mul_(3)),
    written(lambda t, n, *_: t[1].zero_()),
    written(lambda t, n, *_: t.view(-1)[2:7].add_(1)),
    written(lambda t, n, *_: t.t().reshape(-1).add_(1)),
    written(lambda t, n, *_: t.repeat(1, 1).add_(1)),
    written(lambda t, n, *_: t.chunk(2, 1)[1].mul_(2)),
    written(lambda t, n, *_: t.data.mul_(2)),
    written(lambda t, n, *_: t.detach()[1].fill_(2)),
    written(lambda t, n, *_: t.copy_(n)),
    written(lambda t, n, *_: t[1:].copy_(n[0])),
    written(lambda t, n, *_: t.__setitem__(1, t[1].__imul__(3))),
    written(lambda t, n, *_: t.__ipow__(2)),
    written(lambda t, n, *_: flow.no_grad()(t.add_)(n)),
    lambda m, n: (blank := flow.zeros(3, 4), blank.copy_(m))[0] * n,
    lambda m, n: flow.zeros(3, 4).add_(m) * n,
    lambda m, n: (m.detach() * n, m.data * m, flow.Tensor(m.detach()) * n),
    _without_gradient,
]

CREATION = [
    lambda m: (flow.zeros(2, 3), flow.ones_like(m), m.new_full((2,), 1.5), flow.full((2,), 3)),
    lambda m: (flow.arange(4), flow.arange(0.5, 2, 0.4), flow.linspace(-1, 1, 7), flow.eye(3, 4)),
    lambda m: (flow.tensor([1, 2]), flow.Tensor([1, 2]), flow.LongTensor([3, 4]), m.new_tensor(2)),
    lambda m: (flow.from_numpy(np.arange(3.0)), flow.as_tensor([0.5, 1]), flow.hann_window(6)),
    lambda m: m * flow.arange(5).sum().item() + nn.MinMaxObserver()(flow.linspace(-5, 5, 4))[0],
    lambda m: m[: flow.tensor([0, 1, 1]).nonzero().shape[0]],
    lambda m: m[: len(flow.unique(flow.tensor([4, 1, 4]))), : len(flow.tensor([2]).bincount())],
]

PRODUCTS = [
    lambda x, m, v: (x @ m.T, m @ v, v @ m.T, flow.mm(m, m.T), m.mv(v), v.dot(v)),
    lambda x, y: (x.bmm(y.transpose(1, 2)), flow.matmul(x, y, transpose_b=True, alpha=0.5)),
    lambda x, y, c: flow.baddbmm(c, x, y.transpose(1, 2), beta=2.0, alpha=0.5),
    lambda x, m, c: (F.linear(x, m, c), F.linear(m, m), flow.addmm(c[None], m, m.T, 2, 3)),
    lambda x, y, m: (flow.einsum("bij,bkj->bik", x, y), flow.einsum("...j,kj->...k", x, m)),
    lambda m, c: (F.linear(c, m[:, :3] * 1, c), flow.matmul(c, m, transpose_b=True, alpha=2.0)),
    lambda m: (flow.einsum("ij->ji", m), flow.einsum("ij->i", m)),
    lambda x, m: (flow.tensordot(x, m), flow.tensordot(x, m, ([2], [1]))),
    lambda m: (flow.linalg.inv(m[:3, :3] * 1), flow.stack([m[:2, :2], m[1:3, :2]]).inverse()),
    lambda x, y: (flow.linalg.cross(x, y, dim=1), flow.cross(x, y)),
    lambda image: flow.stft(image.view(2, -1), 8, center=False, return_complex=False),
    lambda image: flow.stft(image.view(2, -1), 8, 3, 8, flow.hann_window(8), return_complex=False),
    lambda image: flow.stft(image.view(-1), 8, 3, 8, flow.hann_window(8), normalized=True),
    lambda image: flow.stft(image.view(2, -1), 8, onesided=False),
]

LOSSES = [
    call
    for how in ("none", "mean", "sum")
    for call in (
        lambda m, n, how=how: (F.l1_loss(m, n, how), F.mse_loss(m, n, reduction=how)),
        lambda m, n, how=how: nn.SmoothL1Loss(how, 0.7)(m, n),
        lambda m, label, how=how: F.cross_entropy(m, label, None, 0, how),
        lambda m, label, how=how: F.cross_entropy(m, label, flow.arange(1.0, 5), reduction=how),
        lambda m, label, how=how: F.cross_entropy(m, label, None, -100, how, 0.2),
        lambda m, label, how=how: F.cross_entropy(m, label, flow.arange(1.0, 5), 0, how, 0.2),
        lambda m, label, how=how: nn.NLLLoss(flow.arange(1.0, 5), 0, how)(m, label),
        lambda share, mask, how=how: nn.BCELoss(reduction=how)(share, mask.float()),
        lambda m, share, how=how: nn.BCEWithLogitsLoss(reduction=how)(m, share.detach()),
        lambda m, mask, how=how: nn.BCEWithLogitsLoss(None, how, flow.arange(1.0, 5))(
            m, mask.float()
        ),
        lambda m, share, how=how: nn.KLDivLoss(how)(m, share.detach()),
        lambda m, n, how=how: nn.KLDivLoss(how, True)(m, n.detach()),
        lambda m, n, kinks, how=how: nn.MarginRankingLoss(0.3, how)(m, n, kinks.sign()),
        lambda m, n, share, how=how: nn.TripletMarginLoss(swap=True, reduction=how)(m, n, share),
    )
] + [
    lambda m, share: nn.KLDivLoss("batchmean")(m, share.detach()),
    lambda m, share: nn.KLDivLoss()(m, share),
    lambda m, share: nn.BCEWithLogitsLoss()(m, share),
    lambda m, share: nn.BCELoss()(m.sigmoid(), share),
    lambda x, index: F.cross_entropy(x.transpose(1, 2), index.T),
    lambda m, label: F.sparse_softmax_cross_entropy(label, m),
]

_SAMPLINGS, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _written_beside_infinities(m):
    scores = m.masked_fill(m > 0, -np.inf)
    scores[0].zero_()
    return scores.exp()


# Values that the fresh inputs of a verification do not reach.
EDGES = [
    lambda huge: (huge.asinh(), (huge.abs() + 2).acosh(), huge[2:].erfc().log()),
    lambda certain, mask: nn.BCELoss(reduction="none")(certain, mask.float()),
    lambda m, n, repeated: flow.scatter(m, 1, repeated, n[:, :2] * 1),
    lambda m, c, repeated: flow.tensor_scatter_nd_update(m, repeated, c),
    lambda image: F.max_unpool2d(*F.max_pool2d(image, 2, 1, return_indices=True), 2, 1),
    lambda image, borders: F.grid_sample(image[..., :4, :4] * 1, borders, "nearest"),
    lambda image, borders: F.grid_sample(
        image[..., :4, :4] * 1, borders, "bilinear", "border", True
    ),
    lambda kinks: (flow.median(kinks, keepdim=True), kinks.sort(1, True), kinks.topk(2, 1)),
    lambda kinks, whole: (kinks.clamp(-1, 0.5).median(), whole.median()),
    # Sizes at which a step in float32 picks another element than one in float64.
    lambda wave: F.interpolate(wave.repeat(1, 1, 3)[..., :26], 22),
    lambda image: F.interpolate(image.repeat(1, 1, 4, 5)[..., :26, :26], (22, 44)),
    lambda wave: [F.interpolate(wave.repeat(1, 1, 9), scale_factor=n / 10) for n in range(11, 30)],
    lambda image: F.interpolate(image[..., :3] * 1, scale_factor=2.3),
    lambda m, n, c: flow._C.gru_cell(m, n[:, :1] * 1, n, m[:, :1] * 1, None, c),
    lambda whole: whole.clamp(-0.5, 2.5),
    _written_beside_infinities,
]

_SIGNALS = {
    1: lambda call: lambda wave: call(wave),
    2: lambda call: lambda image: call(image),
    3: lambda call: lambda volume: call(volume),
}


def _windows():
    """Each axis draws its own numbers."""
    for axes, turn in itertools.product((1, 2, 3), range(8)):
        kernel, stride = (tuple(_random.integers(low, 4, axes).tolist()) for low in (2, 1))
        padding = tuple(_random.integers(0, 2, axes).tolist())
        yield axes, kernel, stride, padding, bool(turn % 2), bool(turn // 2 % 2)


def _pooling():
    for axes, *window, ceil, flag in _windows():
        most, mean = (getattr(nn, f"{kind}Pool{axes}d") for kind in ("Max", "Avg"))
        yield _SIGNALS[axes](most(*window, 1 + (flag and axes < 3), True, ceil))
        yield _SIGNALS[axes](mean(*window, ceil, flag))
    for axes, size in itertools.product((1, 2, 3), (1, 3)):
        yield _SIGNALS[axes](getattr(nn, f"AdaptiveAvgPool{axes}d")(size))
        yield _SIGNALS[axes](getattr(nn, f"AdaptiveMaxPool{axes}d")(size, True))
    yield lambda image: (F.max_pool2d(image.relu(), 2), F.avg_pool2d(image, 2, divisor_override=3))
    yield lambda image: F.max_unpool2d(*F.max_pool2d(image, 2, return_indices=True), 2, 2)


def _interpolation():
    modes = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
    targets = [
        {"size": 5},
        {"size": 11},
        *({"scale_factor": by} for by in (2, 0.6, 1.7, 1.05, 1.15)),
    ]
    for axes, target in itertools.product(modes, targets):
        kinds = [("nearest", None), ("area", None), *itertools.product(modes[axes], (False, True))]
        for mode, corners in kinds:
            options = {**target, "mode": mode, "align_corners": corners}
            yield _SIGNALS[axes](lambda signal, options=options: F.interpolate(signal, **options))
    for options in itertools.product(_SAMPLINGS, _PADDINGS, (False, True)):
        yield lambda image, grid, options=options: F.grid_sample(image, grid, *options)
    yield lambda theta: [F.affine_grid(theta, [2, 1, 3, 4], corners) for corners in (False, True)]
    # With more output channels, OneFlow's own gradient is wrong.
    yield lambda image, x, c: F.deform_conv2d(
        image[..., :3, :4] * 1,
        image.reshape(2, -1)[:, :96].reshape(2, 16, 2, 3),
        x[:, :2].reshape(1, 4, 2, 2),
        c[:1] * 1,
        mask=image.reshape(2, -1)[:, :48].reshape(2, 8, 2, 3),
    )
    yield lambda image, x: F.deform_conv2d(
        image,
        image.reshape(2, -1)[:, :64].reshape(2, 8, 4, 2).round(),
        x[:, :2].reshape(1, 4, 2, 2),
        stride=(2, 3),
        padding=(1, 0),
        dilation=(1, 2),
    )


def _convolutions():
    for axes, kernel, stride, padding, grouped, dilated in _windows():
        channels, options = 2 if axes == 3 else 4, {"groups": 1 + grouped, "bias": dilated}
        options["dilation"] = 1 + (dilated and axes < 3)
        sizes = channels, 6, kernel, stride, padding
        yield _SIGNALS[axes], getattr(nn, f"Conv{axes}d")(*sizes, **options)
        extra = tuple(step - 1 for step in stride)
        yield _SIGNALS[axes], getattr(nn, f"ConvTranspose{axes}d")(*sizes, extra, **options)
    yield _SIGNALS[1], nn.Conv1d(4, 2, 2, padding="same")


def _stepping(has_memory, cell):
    return lambda m, n: cell(m, (n[:, :2] * 1, n[:, 2:] * 1) if has_memory else n[:, :2] * 1)


def _layers():
    wave, image, volume = _SIGNALS.values()
    yield from ((wave, layer) for layer in (nn.BatchNorm1d(4), nn.InstanceNorm1d(4, affine=True)))
    yield from ((image, nn.BatchNorm2d(4, momentum=0.3)), (image, nn.BatchNorm2d(4).eval()))
    yield from ((image, nn.BatchNorm2d(4, 0.1, 0.1, False, False)), (volume, nn.BatchNorm3d(2)))
    yield from ((image, nn.GroupNorm(2, 4)), (image, nn.InstanceNorm2d(4)))
    yield from ((image, nn.LayerNorm((7, 6))), (wave, nn.LayerNorm(9, 0.1, False)))
    yield from ((wave, nn.Linear(9, 2)), (wave, nn.PReLU(4)))
    yield from ((wave, nn.RMSLayerNorm(9)), (image, nn.FusedBatchNorm2d(4)))
    for kind in (nn.GRU, nn.LSTM, nn.RNN):
        yield wave, kind(9, 3, num_layers=2, bidirectional=True, batch_first=True)
        yield wave, kind(9, 3, bias=False)
    yield from ((wave, nn.LSTM(9, 3, proj_size=2)), (wave, nn.RNN(9, 3, nonlinearity="relu")))
    for cell in (nn.GRUCell(4, 2), nn.LSTMCell(4, 2), nn.RNNCell(4, 2, nonlinearity="relu")):
        yield functools.partial(_stepping, isinstance(cell, nn.LSTMCell)), cell


SELECTIONS = [
    lambda m, mask: (m[mask], m[mask[:, 0]], m[:, mask[0]], m[1, mask[0]], m[mask].sum()),
    lambda kinks: (kinks.nonzero(), flow.nonzero(kinks, True)),
    lambda kinks: (flow.unique(kinks), flow.unique(kinks, True, True, True, flow.int64)),
    lambda label, c: (flow.bincount(label), flow.bincount(label, c, minlength=6)),
    lambda m, label: m.repeat_interleave(label, 0),
    lambda v, kinks: flow.searchsorted(v.sort()[0], kinks, True),
    lambda kinks: flow.searchsorted(kinks[0].sort()[0], 0.0, right=True),
    lambda m: (flow.quantile(m, 0.3, 1), flow.quantile(m, 1.0, 1)),
    lambda m: flow.quantile(m, 0.4, 1, True),
    lambda kinks, label: (flow.in_top_k(label, kinks, 1), flow.in_top_k(label + 1, kinks, k=2)),
    lambda m, x, index: (flow.batch_gather(m, index), flow.batch_gather(x, index[1:] // 2)),
    lambda m, n, index: flow.scatter(m.detach(), 1, index, n.detach()[:, :2], reduce="multiply"),
]

# A call, and the layer whose weights it uses, if it has one.
FAMILIES = {
    **{
        name: [(call, None) for call in calls]
        for name, calls in {
            "arithmetic": ARITHMETIC,
            "activations": ACTIVATIONS,
            "reductions": REDUCTIONS,
            "shapes": SHAPES,
            "indexing": INDEXING,
            "selections": SELECTIONS,
            "writes": WRITES,
            "creation": CREATION,
            "products": PRODUCTS,
            "losses": LOSSES,
            "edges": EDGES,
            "pooling": _pooling(),
            "interpolation": _interpolation(),
        }.items()
    },
    "convolutions": [(feed(layer), layer) for feed, layer in _convolutions()],
    "layers": [(feed(layer), layer) for feed, layer in _layers()],
}
