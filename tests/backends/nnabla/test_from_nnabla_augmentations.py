"""A port's augmentations against those that nnabla draws with its own generator."""

from collections import Counter

import nnabla as nn
import nnabla.functions as F
import numpy as np
import pytest

import tensorcompat as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*ImageAugmentation")
IMAGE = np.arange(12, dtype="float32").reshape(1, 3, 4)


def both_sides(augment, count):
    """What nnabla and a port make of many copies of the image. The port saw a smaller batch."""
    batch = np.tile(IMAGE, (count, 1, 1, 1))
    nn.seed(0)
    with nn.auto_forward():
        native = augment(nn.Variable.from_numpy_array(batch)).d.copy()
    port = tc.port(augment, tc.asarray(batch[:2] / 3, "nnabla"), to="numpy")
    tc.manual_seed(0)
    return port(batch), native


@pytest.mark.parametrize(
    "augment",
    [
        lambda x: F.random_flip(x, (2, 3)),
        lambda x: F.random_crop(x, (2, 2)),
        lambda x: F.random_shift(x, (1, 2), "nearest"),
        lambda x: F.random_shift(x, (0, 5), "reflect"),
        lambda x: F.random_shift(x, (1, 1), "constant", -1.0),
        lambda x: F.random_erase(x, 0.6, (0.15, 0.55), (0.5, 0.55), (-1.0, -1.0)),
        lambda x: F.image_augmentation(x, (1, 3, 4), flip_lr=True, flip_ud=True),
    ],
)
def test_the_same_results_come_about_as_often(augment):
    found, expected = (
        Counter(tuple(image.flat) for image in y.round(3)) for y in both_sides(augment, 4000)
    )
    for image, total in (found + expected).items():
        assert abs(found[image] - expected[image]) < 4 * total**0.5, image


@pytest.mark.parametrize(
    "options",
    [
        {"pad": (1, 0), "min_scale": 0.7, "max_scale": 2.0, "aspect_ratio": 2.5},
        {"angle": 1.0, "distortion": 0.6, "flip_lr": True},
        {"brightness": 3.0, "contrast": 2.0, "contrast_center": 4.0, "noise": 3.0},
    ],
    ids=str,
)
def test_each_augmented_pixel_has_the_same_mean_and_spread(options):
    found, expected = both_sides(lambda x: F.image_augmentation(x, (2, 5), **options), 20_000)
    spread = expected.std(0)
    assert (np.abs(found.mean(0) - expected.mean(0)) < 0.05 * spread).all()
    np.testing.assert_allclose(found.std(0), spread, rtol=0.05)
