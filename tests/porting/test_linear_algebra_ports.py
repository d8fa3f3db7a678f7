"""Ports of models with Fourier transforms and linear algebra, from each framework."""

import nnabla as nn
import nnabla.functions as F
import numpy as np
import oneflow as flow
import pytest
import torch
from torch.overrides import TorchFunctionMode

import tensorcompat as tc

pytestmark = pytest.mark.filterwarnings("ignore:nnabla's")

RNG = np.random.default_rng(0)
# With its entries shuffled, such a matrix is mostly singular or indefinite.
SPARSE = np.array([np.diag([2, 1, 1]), np.diag([1, 3, 2])], "float32")


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.names.append(function.__name__)
        return function(*args, **(kwargs or {}))


def test_a_port_from_torch_to_torch_makes_one_call_for_each_at_any_size():
    def model(a, wave):
        factor = torch.linalg.cholesky(a @ a.mT + torch.eye(a.shape[-1]))
        solved = torch.linalg.solve(factor, torch.linalg.solve_triangular(factor, a, upper=False))
        spectrum = torch.fft.ifft(torch.fft.fft(torch.fft.rfft(wave)))
        return solved, factor.inverse(), factor.slogdet()[1], a.det(), torch.fft.irfft(spectrum)

    examples = torch.randn(4, 4), torch.randn(2, 10)
    port = tc.capture(model, examples, {0: [0, 1], 1: 1}).build("torch")
    inputs = torch.randn(300, 300) / 30, torch.randn(2, 4099)
    with Calls() as calls:
        found = port(*inputs)
    torch.testing.assert_close(found, model(*inputs))
    native = sorted(name for name in calls.names if name.startswith(("linalg_", "fft_")))
    assert native == [
        *(f"fft_{name}" for name in ("fft", "ifft", "irfft", "rfft")),
        *(f"linalg_{name}" for name in ("cholesky", "det", "inv", "slogdet")),
        *("linalg_solve", "linalg_solve_triangular"),
    ]


def test_nnablas_fft_ports_from_a_cpu_at_any_length():
    example = nn.Variable.from_numpy_array(RNG.standard_normal((2, 6, 2)).astype("float32"))
    model = tc.capture(lambda x: F.ifft(F.fft(x, 1) ** 2, 1), (example,), {0: 1})
    x = torch.randn(3, 11, 2)
    squares = torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))) ** 2
    expected = torch.view_as_real(torch.fft.ifft(torch.view_as_complex(squares)))
    torch.testing.assert_close(model.build("torch")(x), expected)


@pytest.mark.parametrize(
    ("function", "expected"), [(F.batch_inv, np.linalg.inv), (F.batch_cholesky, np.linalg.cholesky)]
)
def test_a_port_from_nnabla_is_not_judged_on_matrices_outside_the_domain(function, expected):
    model = tc.capture(lambda x: function(x), (nn.Variable.from_numpy_array(SPARSE),))
    np.testing.assert_allclose(model.build("numpy")(SPARSE), expected(SPARSE), 1e-6)


class Inverting(flow.nn.Module):
    def forward(self, x):
        return x.inverse()


def test_a_singular_matrix_does_not_end_a_capture_from_oneflow():
    model = tc.capture(Inverting(), (flow.tensor(SPARSE),))
    np.testing.assert_allclose(model.build("numpy")(SPARSE), np.linalg.inv(SPARSE), 1e-6)
    with pytest.raises(tc.PortError, match="would end the process"):
        tc.capture(Inverting(), (flow.ones(1, 2, 2),))
