"""stft and istft against torch's own, at the sizes of real audio frames."""

import numpy as np
import pytest
import torch

import tensorcompat as tc

SIGNAL = np.random.default_rng(0).standard_normal((2, 1500)).astype("float32")
OPTIONS = [
    {"n_fft": 400, "hop_length": 160},
    {"n_fft": 128, "win_length": 101, "normalized": True},
    {"n_fft": 63, "hop_length": 3, "onesided": False, "center": False},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: str(options["n_fft"]))
def test_both_directions_agree_with_torch(backend, options):
    window = torch.hamming_window(options.get("win_length", options["n_fft"]))
    spectrum = torch.stft(torch.tensor(SIGNAL), window=window, return_complex=True, **options)
    parts = torch.view_as_real(spectrum)
    ours = {"window": tc.asarray(window, backend), **options}
    found = tc.to_numpy(tc.stft(tc.asarray(SIGNAL, backend), **ours))
    np.testing.assert_allclose(found, parts, atol=1e-5 * parts.abs().max().item())

    for length in (None, 1000):
        expected = torch.istft(spectrum, window=window, length=length, **options)
        found = tc.to_numpy(tc.istft(tc.asarray(parts, backend), length=length, **ours))
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_half_precision_passes_through():
    x = torch.tensor(SIGNAL).bfloat16()
    restored = tc.istft(tc.stft(x, 16), 16, length=1500)
    assert restored.dtype == torch.bfloat16
    torch.testing.assert_close(restored, x, atol=0.05, rtol=0.05)
