"""A NaN or an infinity that torch does not read reaches no result of the port either."""

import numpy as np
import pytest
import torch

import tensorcompat as tc
from support.aten_cases import assert_ports, lines

IGNORED = """
    torch.addmm(x, odd, m, alpha=0), torch.addmm(v, odd, m, beta=2, alpha=0.0)
    torch.addmm(odd, odd, m, beta=0, alpha=0), torch.addmm(odd, x, m, beta=0)
    torch.addmv(x[:, 0], odd, v, alpha=0), torch.addbmm(x, odd[None], m[None], alpha=0)
    torch.addmm(x, odd, m, alpha=len(x) - len(odd)), torch.addmm(x, y, m, alpha=len(x))
    torch.xlogy(x * 0, odd), torch.xlogy(0, odd), special.xlog1py(x * 0, odd)
    F.multi_margin_loss(odd, labels * 0 + 1, reduction="none")
    F.multilabel_margin_loss(odd, j * 0 - 1, reduction="none")
    F.grid_sample(odd[:, None, None], tied_grid.abs() + 3)
    F.grid_sample(odd[:, None, None], tied_grid * 4, "nearest", align_corners=True)
    torch.hypot(odd, odd.roll(1, 1)), torch.cdist(odd, x, 0)
"""


@pytest.mark.parametrize("expression", lines(IGNORED))
def test_the_values_are_those_of_torch(expression):
    assert_ports(expression, gradients=False)


def test_a_product_that_is_scaled_by_zero_has_a_gradient_of_zero():
    assert_ports("torch.addmm(x, y, m, alpha=0)")


def test_baddbmm_ignores_its_factors_at_every_size():
    """torch itself does so only for large ones."""
    x = torch.ones(2, 3, 3)
    net = tc.port(lambda x, a: torch.baddbmm(x, a, a, alpha=0), (x, x), to="numpy")
    np.testing.assert_array_equal(net(x.numpy(), x.numpy() * np.nan), x)
