"""Each example, on each backend, against torch's own ops, SciPy or a closed form."""

import functools
import math
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import nnabla as nn
import numpy as np
import pytest
import scipy.signal
import torch
import torch.nn.functional as F
import torchvision
from numpy.testing import assert_allclose, assert_array_equal

import tensorcompat as tc
from tensorcompat.core import trees

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def assert_close(found, expected):
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=0, atol=3e-5 * np.abs(expected).max(initial=0))


def assert_agrees(backend, ours, native, *arrays):
    """Compares values and gradients with those of `native`, run by torch in float64."""
    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    outputs = trees.leaves(native(*inputs))
    weights = [np.asarray(noise(*out.shape)) for out in outputs]
    gradients = torch.autograd.grad(outputs, inputs, [torch.tensor(x).double() for x in weights])

    result, pullback = tc.vjp(ours, *(tc.asarray(x, backend) for x in arrays))
    pulled = pullback(trees.refill(result, [tc.asarray(x, backend) for x in weights]))
    found = tc.to_numpy([*trees.leaves(result), *pulled])
    for one, other in zip(found, [*outputs, *gradients], strict=True):
        assert_close(one, other.detach().numpy())


@pytest.mark.parametrize(
    "name",
    [
        "framing",
        "strided_views",
        "layers_from_views",
        "waveform_loss",
        "spectral_loss",
        "adjoint",
        "checkpoints",
        "embeddings",
        "attention",
        "region_pooling",
    ],
)
def test_it_runs_as_a_program(name, backend, capsys):
    example(name).main(backend)
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed


def test_framing(backend):
    def native(audio):
        frames = F.pad(audio, (512, 512)).unfold(-1, 1024, 160)
        return (frames - frames.mean(-1, keepdim=True)) / frames.std(-1, keepdim=True)

    framing = example("framing")
    assert_agrees(backend, framing.frames, native, noise(2, 2000))
    assert tc.to_numpy(framing.clip_indices(8, 3, 2, 2, backend)).tolist() == [[0, 2, 4], [2, 4, 6]]
    assert tc.to_numpy(framing.clip_indices(5, 3, 2, 2, backend)).tolist() == [[0, 2, 4]]
    assert tc.to_numpy(framing.clip_indices(4, 3, 2, 2, backend)).shape == (0, 3)


def test_strided_views(backend):
    views = example("strided_views")

    def ours(line, grid, cube):
        return (
            views.real_and_imaginary(line),
            views.with_context(grid, 1),
            views.sliding_windows(cube, (1, 2, 3)),
            views.stripes(cube, 2),
            views.ragged(line, (0, 2, 2, 8)),
            views.element(grid, 4),
        )

    def native(line, grid, cube):
        return (
            (line[0::2], line[1::2]),
            F.pad(grid, (0, 0, 1, 1)).unfold(0, 3, 1).transpose(1, 2),
            cube.unfold(0, 1, 1).unfold(1, 2, 1).unfold(2, 3, 1),
            torch.stack([cube[:, row, row : row + 2] for row in range(3)], 1),
            line.split([2, 0, 6]),
            grid[1, 1],
        )

    assert_agrees(backend, ours, native, noise(8), noise(4, 3), noise(2, 3, 4))


def test_layers_from_views(backend):
    layers = example("layers_from_views")
    assert_agrees(
        backend,
        lambda x, filters: (layers.max_pool(x, 3, 2), layers.convolve(x, filters, 2)),
        lambda x, filters: (F.max_pool2d(x, 3, 2), F.conv2d(x, filters, stride=2)),
        noise(2, 3, 7, 8),
        noise(4, 3, 2, 3),
    )


def test_waveform_loss(backend):
    def native(estimate, target):
        total = 0
        for size in (16, 64, 256):
            a, b = (x.unfold(-1, size, size // 2) for x in (estimate, target))
            total += ((a**2).mean(-1) - (b**2).mean(-1)).abs().mean()
            total += (a - b).mean(-1).abs().mean() + (a - b).diff().abs().mean()
        return total

    ours = example("waveform_loss").waveform_loss
    assert_agrees(backend, ours, native, noise(2, 600), noise(2, 601)[:, 1:])


def test_spectral_loss(backend):
    def spectrum(audio, size, hop):
        window = torch.hann_window(size, dtype=audio.dtype)
        return torch.view_as_real(torch.stft(audio, size, hop, window=window, return_complex=True))

    def native_loss(*pair):
        total = 0
        for size in (32, 64, 128):
            a, b = ((spectrum(x, size, size // 4).square().sum(-1) + 1e-4).sqrt() for x in pair)
            total += F.l1_loss(a, b) + F.l1_loss(a.log(), b.log())
        return total

    module, audio = example("spectral_loss"), noise(2, 256)
    assert_agrees(backend, lambda x: module.stft(x, 64, 16), lambda x: spectrum(x, 64, 16), audio)
    assert_agrees(
        backend, lambda x: module.istft(module.stft(x, 64, 16), 64, 16), torch.clone, audio
    )
    assert_agrees(backend, module.spectral_loss, native_loss, audio, noise(2, 257)[:, 1:])

    *_, by_scipy = scipy.signal.stft(audio, nperseg=64, noverlap=48, boundary="even")
    found = tc.to_numpy(module.stft(tc.asarray(audio, backend), 64, 16))
    assert_close(found[..., 0] + 1j * found[..., 1], by_scipy * 32)


def test_black_box_effect(backend):
    module = example("black_box_effect")
    assert_allclose(module.fit(backend), module.SETTINGS, rtol=0.02)


def test_adjoint(backend):
    def final_height(state, stiffness):
        angle, speed = state
        for _ in range(6):
            angle, speed = angle + 0.1 * speed, speed - 0.1 * stiffness * angle.sin()
        return 1 - angle.cos()

    arrays = np.float32([1.0, 0.5]), np.float32(2.0), np.float32([0.3, -1.0])
    state, stiffness, direction = (torch.tensor(x).double() for x in arrays)
    slopes = torch.autograd.functional.jacobian(final_height, (state, stiffness))
    hessian = torch.autograd.functional.hessian(lambda x: final_height(x, stiffness), state)

    module, tensors = example("adjoint"), [tc.asarray(x, backend) for x in arrays]
    found = tc.to_numpy([*module.adjoint_gradients(*tensors[:2]), module.curvature(*tensors)])
    for one, other in zip(found, [*slopes, hessian @ direction], strict=True):
        assert_close(one, other.numpy())


def test_checkpoints(backend):
    module, start = example("checkpoints"), np.linspace(0.1, 1, 200, dtype="float32")
    out, pullback = tc.vjp(module.network, tc.asarray(start, backend))
    values, (gradient,) = tc.to_numpy((out, pullback(tc.ones_like(out))))

    def sines(x):
        return x.sin().sin().sin().sin()

    kept = torch.tensor(values != 0)
    x = torch.tensor(start, dtype=torch.float64, requires_grad=True)
    expected = sines(x.cos().detach() * sines(x) * kept / 0.75)
    assert 100 < kept.sum() < 200
    assert_close(values, expected.detach().numpy())
    assert_close(gradient, torch.autograd.grad(expected.sum(), x)[0].numpy())


@pytest.mark.parametrize("way", ["apply", "scope"])
def test_the_recompute_flags_of_nnabla_work_on_tc_results(way):
    def gradient(flagged):
        x = tc.asarray(noise(50), "nnabla", requires_grad=True)
        with nn.recompute(flagged and way == "scope"):
            hidden = example("checkpoints").sines(x)
        if way == "apply":
            hidden.apply(recompute=flagged)
        loss = tc.sum(tc.sin(hidden))
        loss.forward(clear_no_need_grad=True)
        assert hidden.data.clear_called == flagged
        loss.backward(clear_buffer=True)
        return x.g.copy()

    assert_array_equal(gradient(True), gradient(False))


def test_embeddings(backend):
    module = example("embeddings")
    angles = np.outer([0, 7, 50], 10000 ** (-np.arange(3) / 3))
    found = module.timestep_embedding(tc.asarray([0, 7, 50], backend), 7)
    assert_close(tc.to_numpy(found), np.hstack([np.cos(angles), np.sin(angles), np.zeros((3, 1))]))

    table = [
        [(math.cos if i % 2 else math.sin)(row / 10000 ** (i // 2 * 2 / 6)) for i in range(6)]
        for row in range(5)
    ]
    assert_close(tc.to_numpy(module.position_encoding(5, 6, backend)), table)

    def slerp(a, b):
        angle = F.cosine_similarity(a, b, 0).acos()
        return ((0.7 * angle).sin() * a + (0.3 * angle).sin() * b) / angle.sin()

    assert_agrees(backend, lambda a, b: module.slerp(a, b, 0.3), slerp, noise(8), noise(9)[1:])
    assert_agrees(
        backend,
        lambda x: module.frequency_bands(x, 2),
        lambda x: torch.cat([x, x.sin(), x.cos(), (2 * x).sin(), (2 * x).cos()], -1),
        noise(4, 3),
    )


def test_attention(backend):
    module = example("attention")
    causal = functools.partial(F.scaled_dot_product_attention, is_causal=True)
    shapes = (2, 5, 4), (2, 6, 4), (2, 6, 3)
    assert_agrees(backend, module.causal_attention, causal, *(noise(*shape) for shape in shapes))

    def native(x, in_weight, out_weight, table):
        rows = [[min(max(j - i, -1), 1) + 1 for j in range(5)] for i in range(5)]
        mask = table[torch.tensor(rows)].permute(2, 0, 1).repeat(2, 1, 1)
        x = x.transpose(0, 1)
        unused = (None, None, None, False, 0.0)
        out, _ = F.multi_head_attention_forward(
            x, x, x, 4, 2, in_weight, *unused, out_weight, None, attn_mask=mask
        )
        return out.transpose(0, 1)

    shapes = (2, 5, 4), (12, 4), (4, 4), (3, 2)
    assert_agrees(backend, module.self_attention, native, *(noise(*shape) for shape in shapes))


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [2, -1])
def test_region_pooling(backend, aligned, sampling_ratio):
    module = example("region_pooling")
    boxes = torch.tensor(module.BOXES, dtype=torch.float64)
    assert_agrees(
        backend,
        functools.partial(module.pool_regions, sampling_ratio=sampling_ratio, aligned=aligned),
        lambda x: torchvision.ops.roi_align(x, boxes, (2, 3), 0.25, sampling_ratio, aligned),
        noise(2, 3, 8, 8),
    )


def train_small(name, backend, folder, until):
    if name == "vae":
        return example(name).train(backend, folder, until)
    return example(name).train(backend, folder, until, example(name).LanguageModel(8, 1))


@pytest.mark.parametrize("name", ["language_model", "vae"])
def test_a_resumed_run_ends_as_an_unbroken_one_does(name, backend, tmp_path):
    unbroken, history = train_small(name, backend, tmp_path / "unbroken", 3)
    _, start = train_small(name, backend, tmp_path / "resumed", 1)
    resumed, rest = train_small(name, backend, tmp_path / "resumed", 3)
    assert start + rest == history
    np.testing.assert_equal(tc.nn.state_dict(resumed), tc.nn.state_dict(unbroken))
    if name == "vae":
        z = tc.randn(2, example(name).LATENT, backend=backend)
        assert tc.to_numpy(resumed.decode(z)).shape == (2, 6, 6)
    else:
        assert len(example(name).write(resumed, backend, "a ", 2)) == 4


def test_the_language_model_learns(capsys):
    example("language_model").main("torch", 24)
    first, *_, last = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert last < 0.6 * first


def test_the_vae_learns(capsys):
    example("vae").main("torch", 100)
    # Without its latent values, the best decoder has an error of 22.2.
    assert float(re.findall(r"error ([\d.]+)", capsys.readouterr().out)[-1]) < 8
