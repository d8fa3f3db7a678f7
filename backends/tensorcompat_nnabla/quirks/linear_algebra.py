"""Defects in linear algebra and Fourier transforms."""

from tensorcompat_nnabla.quirks import quirk

_GRADIENT = (
    "x = array([[[1.0, 2.0], [2.0, 4.0]]], requires_grad=True)\n"
    "y = {}(x)\ny.forward()\ny.backward()\nx.grad"
)

QUIRKS = [
    quirk(
        ops=("inv", "solve"),
        when="the matrix is singular",
        reason="It gives infinities or NaN, and no error.",
        native="F.batch_inv(array([[[1.0, 1.0], [1.0, 1.0]]]))",
        portable="tc.inv(array([[[1.0, 1.0], [1.0, 1.0]]]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("det",),
        when="a gradient is taken at a singular matrix",
        reason="It multiplies the determinant by the inverse, which gives NaN.",
        native=_GRADIENT.format("F.batch_det"),
        portable=_GRADIENT.format("tc.det"),
        right=[[[4, -2], [-2, 1]]],
    ),
    quirk(
        ops=("slogdet",),
        when="the determinant is beyond the range of float32",
        reason="It takes the logarithm of the determinant, which has overflowed.",
        native="F.batch_logdet(array([10 * np.eye(40)], 'float32'))",
        portable="tc.slogdet(array([10 * np.eye(40)], 'float32')).logabsdet",
        right=[92.1034],
    ),
    quirk(
        ops=("cholesky",),
        when="the matrix is not positive definite",
        reason="It gives finite numbers that are no factor of it.",
        native="F.batch_cholesky(array([[[1.0, 2.0], [2.0, 1.0]]]))",
        portable="tc.cholesky(array([[[1.0, 2.0], [2.0, 1.0]]]))",
        right="ArgumentError",
    ),
    quirk(
        ops=("fft", "ifft"),
        when="it runs on a CPU",
        reason="It raises, since only the CUDA extension has it.",
        native="F.fft(array([[1.0, 1.0], [2.0, 0.0]]), 1)",
        portable="tc.fft(array([[1.0, 1.0], [2.0, 0.0]]))",
        right=[[3, 1], [-1, 1]],
    ),
]
