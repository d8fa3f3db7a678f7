"""A call of a sampling function is one op in a port, at sizes that vary."""

import pytest

from support.aten_cases import assert_ports, recorded

BOXES = "torch.cat([p[:, :2], p[:, :2] + p[:, 2:4]], 1)"


@pytest.mark.parametrize(
    ("op", "expression"),
    [
        ("grid_sample", "F.grid_sample(strip, tied_grid, 'bicubic', 'border', True)"),
        ("interpolate", "F.interpolate(strip, (8, 9), mode='bicubic', antialias=True)"),
        ("interpolate", "F.interpolate(volume, scale_factor=1.5, mode='trilinear')"),
    ],
)
def test_one_call_is_one_op(op, expression):
    nodes = recorded(expression).graphs["eval"].nodes
    assert [node.op for node in nodes if node.op != "input"] == [op]


def test_a_grid_follows_the_size_of_its_image():
    assert_ports("F.affine_grid(grid[:, :, 0], strip.shape, False)")


def test_suppression_matches_torchvision():
    assert_ports(f"p[vision.nms({BOXES}, p[:, 0], 0.2)]")
