"""A missing name leads to the right one."""

import operator
import re

import pytest

import tensorcompat as tc
import tensorcompat.nn
import tensorcompat.optim
from tensorcompat.core import suggestions


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("concatenate", "did you mean tc.cat?"),
        ("expand_dims", "did you mean tc.unsqueeze?"),
        ("arctan2", "did you mean tc.atan2?"),
        ("sofmax", "did you mean tc.softmax"),
        ("Linear", "did you mean tc.nn.Linear?"),
        ("state_dict", "did you mean tc.nn.state_dict?"),
        ("float32", 'dtype="float32"'),
        ("nn.ReLU", "did you mean tc.relu?"),
        ("nn.MSELoss", "did you mean tc.mse_loss?"),
        ("nn.Conv2D", "did you mean tc.nn.Conv2d?"),
        ("nn.Embeding", "did you mean tc.nn.Embedding?"),
        ("nn.functional", "as in tc.relu"),
        ("optim.adamw", "did you mean tc.optim.AdamW?"),
        ("optim.clip_grad_norm_", "did you mean tc.optim.clip_by_norm?"),
        ("optim.RMSprop", "it has tc.optim.SGD, "),
    ],
)
def test_a_missing_name_gets_advice(name, advice):
    with pytest.raises(AttributeError, match=f"has no attribute .*{re.escape(advice)}"):
        operator.attrgetter(name)(tc)


def test_a_name_that_is_like_none_gets_none():
    with pytest.raises(AttributeError, match=r"has no attribute 'xyzzy'$"):
        _ = tc.xyzzy


def test_each_name_that_is_suggested_exists():
    for name in suggestions._OTHER_NAMES:
        assert callable(operator.attrgetter(name.removeprefix("tc."))(tc))
