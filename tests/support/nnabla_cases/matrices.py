"""Linear algebra and Fourier transforms."""

import numpy as np

from support.nnabla_cases.drawing import case


def _far_from_singular(d):
    """Its large entries lie off the diagonal."""
    n = d.int(1, 5)
    return d.given(d.rng.uniform(-1, 1, (d.int(1, 3), n, n)) + 4 * np.eye(n)[::-1])


def _positive_definite(d):
    """Only its lower triangle is."""
    n = d.int(1, 5)
    return d.given(d.rng.uniform(-1, 1, (d.int(1, 3), n, n)) + n * np.eye(n) * 2)


case("BatchInv", "BatchDet", "BatchLogdet")(lambda d, f: f(_far_from_singular(d)))
case("BatchCholesky")(lambda d, f: f(_positive_definite(d), d.flag()))
case("FFT", "IFFT")(lambda d, f: f(x := d.x((*d.shape(1, 3), 2)), d.int(1, x.ndim - 1), d.flag()))
