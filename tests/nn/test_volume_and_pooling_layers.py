"""Each against PyTorch's layer of the same name."""

import inspect

import pytest
import torch

import tensorcompat as tc
from support.nn_helpers import assert_close, noise
from tensorcompat.core import trees

VOLUME = (2, 4, 5, 6, 7)
LAYERS = {
    "Conv3d": (4, 6, (2, 3, 2), (2, 1, 1), (1, 0, 2), (1, 2, 1), 2, True, "reflect"),
    "ConvTranspose3d": (4, 6, (2, 3, 2), 2, 1, (1, 0, 1), 2, True, (2, 1, 1)),
    "MaxPool1d": (2,),
    "MaxPool2d": ((2, 3), 2, 1, (2, 1), True),
    "MaxPool3d": (2, None, 0, 1, False, True),
    "AvgPool1d": (3, 2, 1, True, False),
    "AvgPool2d": ((2, 3), None, 1, False, True, 5),
    "AvgPool3d": (2, (1, 2, 2), 1, True, False),
    "AdaptiveAvgPool1d": (3,),
    "AdaptiveAvgPool2d": ((None, 4),),
    "AdaptiveAvgPool3d": (2,),
    "AdaptiveMaxPool1d": (3, True),
    "AdaptiveMaxPool2d": (1,),
    "AdaptiveMaxPool3d": ((2, None, 3), True),
}


@pytest.mark.parametrize("name", LAYERS)
def test_it_matches_torch(backend, name):
    native = getattr(torch.nn, name)(*LAYERS[name])
    net = tc.nn.build(getattr(tc.nn, name)(*LAYERS[name]), backend)
    tc.nn.load_state_dict(net, native.state_dict())
    x = noise(*VOLUME[: 2 + int(name[-2])])
    found, expected = net(tc.asarray(x, backend)), native(torch.tensor(x))
    for one, other in zip(trees.leaves(found), trees.leaves(expected), strict=True):
        assert tuple(one.shape) == other.shape
        assert_close(tc.to_numpy(one), tc.to_numpy(other))


@pytest.mark.parametrize("name", LAYERS)
def test_constructors_take_the_arguments_of_torch(name):
    def described(namespace):
        found = inspect.signature(getattr(namespace, name).__init__).parameters.values()
        return [(each.name, each.default, each.kind) for each in found]

    assert described(tc.nn) == described(torch.nn)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tc.nn.MaxPool2d((2, 2, 2)), "MaxPool2d: kernel_size must be one integer, or 2"),
        (lambda: tc.nn.AvgPool3d(2, divisor_override=0), "AvgPool3d: divisor_override must not"),
        (lambda: tc.nn.AdaptiveAvgPool2d((None, -1)), "AdaptiveAvgPool2d: each entry of output"),
        (lambda: tc.nn.AdaptiveMaxPool1d(2, 1), "AdaptiveMaxPool1d: return_indices must be True"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(tc.ArgumentError, match=message):
        make()
