"""Complex tensors and Fourier transforms, compared with eager torch at other sizes."""

import numpy as np
import pytest
import torch

import tensorcompat as tc
from support.aten_cases import assert_ports, lines

# `Z` is random, and `W` has ties and zeros.
ARITHMETIC = """
    Z + W, Z - x, 1j - Z, torch.add(Z, W, alpha=2j), Z * W, x * Z, 2j * x, Z * 3, Z * mask, -Z
    W / Z, x / Z, Z / p, Z / 2j, Z.reciprocal(), Z.square(), Z**2, Z**0.3, Z**1j, Z.sqrt()
    W.abs(), W.angle(), W.sgn(), W.real, W.imag, W.conj() * Z, x.conj(), Z.exp(), Z.log()
    (Z * 1e-25).abs(), (Z * 1e25).abs() * 1e-25, (W * 0).abs(), (W * 0 + 0).angle()
    torch.complex(x, v), torch.polar(t, x), (1j * x).exp(), x.to(torch.complex64)
    torch.where(mask, Z, W), Z.masked_fill(mask, 1j), W == 0, W != Z, Z.isnan(), Z.isfinite()
    Z @ Z.mT, Z @ Z[0], Z[0].outer(v), torch.einsum("bi,bj->ij", Z, W), torch.einsum("bi->b", Z)
    Z.clone().mul_(W).add_(x), Z.clone().div_(p)
"""
AXES = """
    Z.sum(), Z.sum(-1), Z.mean(0, True), Z.cumsum(-1), Z.norm(), Z.flip(-1), Z.roll(1, -1), Z.tril()
    Z[:, j[0]], Z.gather(-1, j), Z.index_select(-1, labels), F.pad(Z, (1, 2), value=1)
    Z.diag_embed(), Z.repeat_interleave(2, -1), fft.fftshift(Z), fft.ifftshift(wave, 1)
"""
TRANSFORMS = """
    fft.fft(Z), fft.ifft(Z, 8), fft.fft(x, 5, norm="ortho"), fft.ifft(x, dim=0), fft.fft(i)
    fft.rfft(wave), fft.rfft(x, 9, norm="forward"), fft.irfft(Z), fft.irfft(Z, 7, norm="ortho")
    fft.irfft(fft.rfft(wave, 2 * wave.shape[1])), fft.hfft(Z), fft.ihfft(x), fft.irfft(x)
    fft.fft2(image), fft.rfft2(image, (5, 8)), fft.irfft2(fft.rfft2(image) * 1j, (6, 7))
    fft.ifftn(Z), fft.rfftn(image, dim=(2, 1), norm="ortho"), fft.hfft2(Z), fft.ihfft2(x)
    fft.irfftn(Z, (4, -1)), fft.hfft(Z, 7, norm="forward"), fft.ihfftn(image, (3, 5), norm="ortho")
    fft.rfft(x, 2100), fft.irfft(Z, 2145), fft.ifft(Z, 2100)
    fft.rfftfreq(9, 0.5) * x[0, 0], fft.fftfreq(7), fft.fftfreq(6, 2.0)
    torch.hamming_window(6) * x, torch.blackman_window(5, False), torch.kaiser_window(4)
    torch.bartlett_window(6) * x, torch.hann_window(5, False), torch.hamming_window(1)
    torch.stft(wave, 8, 3, 6, v, return_complex=True)
    torch.stft(wave, 8, center=False, normalized=True, onesided=False, return_complex=False)
    torch.stft(quiet, 8, window=torch.hann_window(8), return_complex=True).abs()
    torch.istft(torch.stft(wave, 6, 2, return_complex=True) * 1j, 6, 2, window=v.abs() + 1)
"""


@pytest.mark.parametrize("expression", lines(ARITHMETIC + AXES + TRANSFORMS))
def test_matches_torch(expression):
    assert_ports(
        expression.replace("Z", "as_complex(pairs)").replace("W", "as_complex(tied_pairs)")
    )


class Denoiser(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.gains = torch.nn.Conv1d(9, 9, 3, padding=1)
        self.turns = torch.nn.Parameter(torch.randn(9, 1))

    def forward(self, wave):
        spectrum = torch.stft(wave, 16, 4, window=self.window, return_complex=True)
        size = spectrum.abs()
        kept = torch.polar(size * self.gains(size.log1p()).sigmoid(), spectrum.angle() + self.turns)
        return torch.istft(kept + 0.1 * spectrum, 16, 4, window=self.window, length=wave.shape[-1])


@pytest.fixture(scope="module")
def denoiser():
    torch.manual_seed(0)
    source = Denoiser().eval()
    return source, tc.capture(source, (torch.randn(1, 64),), dynamic={0: 1})


@pytest.mark.parametrize("target", ["nnabla", "oneflow"])
def test_a_masking_pipeline_ports_with_its_gradient_at_silence(denoiser, target):
    source, model = denoiser
    assert model.verify(target).ok
    wave = np.random.default_rng(0).standard_normal((3, 90)).astype("float32")
    wave[0], wave[1, 40:] = 0, 0

    def observed(net, backend):
        out, pullback = tc.vjp(net, tc.asarray(wave, backend))
        return tc.to_numpy((out, *pullback(tc.ones_like(out))))

    pairs = zip(observed(model.build(target), target), observed(source, "torch"), strict=True)
    for found, wanted in pairs:
        np.testing.assert_allclose(found, wanted, 0, 1e-4 * np.abs(wanted).max(), equal_nan=False)
