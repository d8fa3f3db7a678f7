"""Each line is compared with eager torch, in value, dtype and gradient, at other sizes."""

import numpy as np
import pytest
import torch
import torchvision

import tensorcompat as tc
from support.aten_cases import assert_ports, lines

POOLING = """
    F.max_pool1d(series, 3, 2, 1), F.max_pool1d(t, 2, return_indices=True), F.avg_pool1d(series, 3)
    F.max_pool2d(tied, 2, ceil_mode=True), F.max_pool2d(tied, (3, 2), 1, 1, 2, return_indices=True)
    F.max_pool3d(volume, (2, 3, 2), 2, 1, return_indices=True), F.max_pool3d(volume[0], 2)
    F.avg_pool2d(image, 3, 2, 1, True, False), F.avg_pool2d(strip, 2, divisor_override=3)
    F.avg_pool3d(volume, 3, 2, 1, True, False), F.avg_pool3d(volume, 2, divisor_override=3)
    F.max_pool1d(series, series.size(2)), F.avg_pool2d(strip, strip.shape[2:])
    F.max_pool1d(series, 3, 4, 1, ceil_mode=True), F.max_pool2d(strip, 3, 2, ceil_mode=True)
    F.adaptive_avg_pool1d(series, 5), F.adaptive_avg_pool2d(strip, 1)
    F.adaptive_avg_pool1d(x, wave.shape[1])
    F.adaptive_avg_pool2d(image, (4, None)), F.adaptive_avg_pool3d(volume, (2, 4, 3))
    F.adaptive_max_pool1d(series, 5, True), F.adaptive_max_pool1d(series, 1)
    F.adaptive_max_pool2d(tied, (4, 3), True), F.adaptive_max_pool2d(tied, (3, 1), True)
    F.adaptive_max_pool3d(volume, (2, 4, 9), True), F.adaptive_max_pool3d(volume, 1, True)
    F.lp_pool1d(series, 2, 3), F.lp_pool2d(image, 2, 2), F.local_response_norm(image, 3)
    F.max_unpool2d(*F.max_pool2d(tied, 3, 2, return_indices=True), 3, 2, output_size=(6, 7))
    F.max_unpool1d(*F.max_pool1d(series, 2, return_indices=True), 2)
    F.max_unpool3d(*F.max_pool3d(volume, 2, return_indices=True), 2, output_size=(5, 6, 7))
"""
RESAMPLING = """
    F.interpolate(series, scale_factor=2), F.interpolate(image, (4, 9)), F.interpolate(volume, 3)
    F.interpolate(strip, scale_factor=1.7, mode="nearest-exact")
    F.interpolate(series, 9, mode="linear"), F.interpolate(image, (4, 3), mode="area")
    F.interpolate(strip, scale_factor=2, mode="bilinear", align_corners=True)
    F.interpolate(image, strip.shape[2:], mode="bilinear", antialias=True)
    F.interpolate(volume, (3, 8, 4), mode="trilinear", align_corners=True)
    F.interpolate(volume, scale_factor=(1.5, 0.7, 2), mode="trilinear")
    F.interpolate(strip, (8, 9), mode="bicubic", align_corners=True)
    F.interpolate(image, scale_factor=(1.4, 0.6), mode="bicubic")
    F.interpolate(strip, (8, 9), mode="bicubic", antialias=True)
    F.interpolate(image, (4, 7), mode="bicubic", antialias=True, align_corners=True)
"""
SAMPLING = """
    F.grid_sample(volume, grid[:, None], padding_mode="border", align_corners=False)
    F.grid_sample(strip, tied_grid, align_corners=False)
    F.affine_grid(grid[:, :, 0], image.shape, False)
    F.affine_grid(image[:, 0, :3, :4], (image.shape[0], 1, 2, 3, 4), True)
    vision.roi_align(image, F.pad(p[:, :4] + torch.tensor([0, 0, 3, 3]), (1, 0)), (2, 3), 0.9)
    vision.deform_conv2d(image[..., :3, :4], image.reshape(-1, 42, 2, 2)[:, :24], kernel[:, :, 0])
"""
GRID_SAMPLES = [
    f"F.grid_sample(image, {grid}, {mode!r}, {padding!r}, {aligned})"
    for mode, padding in (
        ("bilinear", "zeros"),
        ("bilinear", "border"),
        ("bilinear", "reflection"),
        ("nearest", "zeros"),
        ("bicubic", "reflection"),
    )
    for grid, aligned in (("tied_grid", True), ("grid[..., :2] * 2", False))
]
CONVOLUTIONS = """
    F.conv3d(volume, kernel, v[:4], (2, 1, 2), (1, 0, 1), (1, 2, 1), 2)
    F.conv3d(volume[0, :2], kernel[:, :, :2], padding="same")
    F.conv_transpose1d(series, kernel[..., 0, 0], v[:4], 2, 1, 1, 2)
    F.conv_transpose2d(image, kernel[..., 0], None, (2, 1), 1, dilation=2)
    F.conv_transpose3d(volume, kernel, v[:4], (2, 1, 2), 1, (1, 0, 0), 2, (2, 1, 1))
    torch.convolution(image, kernel[..., 0], None, [2], [1], [1], False, [0], 2)
    F.unfold(image, (2, 3), 2, 1, (1, 2)), F.unfold(image[0], 2)
    F.unfold(strip, 3, padding=1)
    F.fold(F.unfold(image, (2, 3), 2, 1, (1, 2)), (6, 7), (2, 3), 2, 1, (1, 2))
    F.fold(series, (1, 2 * series.shape[2] + 2), (1, 4), stride=(1, 2))
"""


@pytest.mark.parametrize(
    "expression", lines(POOLING + RESAMPLING + SAMPLING + CONVOLUTIONS) + GRID_SAMPLES
)
def test_matches_torch(expression):
    assert_ports(expression)


def test_capture_never_runs_roi_align_on_an_image_that_is_not_there():
    pool = torchvision.ops.RoIAlign(2, 1.0, 2).eval()
    images = torch.linspace(-1, 1, 5 * 2 * 36).reshape(5, 2, 6, 6)
    boxes = torch.tensor([[4.0, 0, 0, 3, 4], [1, 1, 2, 5, 5]])
    net = tc.port(pool, (images, boxes), to="numpy")
    np.testing.assert_allclose(net(images.numpy(), boxes.numpy()), pool(images, boxes), atol=1e-6)
    with pytest.raises(tc.PortError, match="lie on one of the 4 images"):
        tc.capture(pool, (images[:4], boxes))
