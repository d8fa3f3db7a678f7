"""The Fourier transforms against torch's own, and at lengths that the suite does not reach."""

import numpy as np
import pytest
import torch

import tensorcompat as tc

COMPLEX = torch.view_as_complex
NATIVE = {
    "fft": lambda x, **options: torch.view_as_real(torch.fft.fft(COMPLEX(x), **options)),
    "ifft": lambda x, **options: torch.view_as_real(torch.fft.ifft(COMPLEX(x), **options)),
    "rfft": lambda x, **options: torch.view_as_real(torch.fft.rfft(x, **options)),
    "irfft": lambda x, **options: torch.fft.irfft(COMPLEX(x), **options),
}


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype("float32")


def assert_agree(ours, native, array, backend):
    def observed(function, backend):
        out, pullback = tc.vjp(function, tc.asarray(array, backend))
        return tc.to_numpy((out, *pullback(tc.asarray(noise(*out.shape), backend))))

    for found, wanted in zip(observed(ours, backend), observed(native, "torch"), strict=True):
        np.testing.assert_allclose(found, wanted, 0, 3e-6 * np.abs(wanted).max())


@pytest.mark.parametrize("op", NATIVE)
def test_values_and_gradients_are_torchs(backend, op):
    for options in ({}, {"n": 7, "dim": 0, "norm": "ortho"}, {"n": 4, "norm": "forward"}):
        ours, native = (
            lambda x, f=f, options=options: f(x, **options) for f in (getattr(tc, op), NATIVE[op])
        )
        assert_agree(ours, native, noise(3, 6, 2), backend)


def test_a_prime_length_whose_basis_would_not_fit_in_memory(backend):
    assert_agree(tc.rfft, NATIVE["rfft"], noise(65_521), backend)


@pytest.mark.parametrize("onesided", [True, False])
def test_long_frames_of_stft(backend, onesided):
    options = {"n_fft": 2053, "hop_length": 1000, "onesided": onesided}

    def ours(x):
        window = tc.asarray(np.hamming(2053).astype("float32"), like=x)
        return tc.istft(tc.square(tc.stft(x, window=window, **options)), window=window, **options)

    def native(x):
        window = torch.hamming_window(2053, False)
        spectrum = torch.view_as_real(torch.stft(x, window=window, return_complex=True, **options))
        return torch.istft(COMPLEX(spectrum**2), window=window, **options)

    assert_agree(ours, native, noise(2, 3000), backend)


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_signal_only(backend, flaw):
    signals = noise(2, 67)
    signals[0, 5] = flaw
    spectra = tc.to_numpy(tc.rfft(tc.asarray(signals, backend)))
    assert not np.isfinite(spectra[0]).all(-1).any() and np.isfinite(spectra[1]).all()


def test_torch_takes_parts_and_cotangents_at_an_odd_offset():
    flat = torch.tensor(noise(9), requires_grad=True)
    out = torch.cat([flat[:1], tc.fft(flat[1:].view(4, 2)).flatten()])
    (gradient,) = torch.autograd.grad(out, flat, out)
    torch.testing.assert_close(gradient[1:], 4 * flat[1:])


def test_half_precision_passes_through():
    x = torch.tensor(noise(6)).bfloat16()
    torch.testing.assert_close(tc.irfft(tc.ifft(tc.fft(tc.rfft(x)))), x, atol=0.05, rtol=0.05)
