"""What the nnabla frontend refuses, and what it warns of."""

import inspect

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import pytest
import torch
from nnabla.function import PythonFunction

import tensorcompat as tc
from support.nnabla_helpers import assert_close, fresh_scope, native, values, variable

scope = pytest.fixture(fresh_scope, autouse=True, name="scope")


@pytest.mark.parametrize(
    "model",
    [
        lambda x: F.sum(x[5:], 0),
        lambda x: F.reshape(x, (x.shape[0] // 6, -1)),
        lambda x: F.embed(F.arange(0, 6), x),
        lambda x: F.gather(x, F.constant(5, (1,)), 0),
        lambda x: x[-6:],
    ],
)
def test_a_batch_that_would_end_the_process_is_only_refused(model):
    net = tc.port(model, (variable(6, 2),))
    assert_close(net(torch.tensor(values(6, 2))), native(model, values(6, 2)))
    with pytest.raises(tc.ArgumentError, match=r"batch >= 6|index must be from 0 to 1"):
        net(torch.ones(2, 2))


class Doubling(PythonFunction):
    name = "ReLU"

    def min_outputs(self):
        return 1

    def grad_depends_output_data(self, i, o):
        return False

    def setup_impl(self, inputs, outputs):
        outputs[0].reset_shape(inputs[0].shape, True)


def test_all_that_cannot_be_ported_is_listed_with_its_scope_and_line():
    def model(x):
        with nn.parameter_scope("encoder"), nn.parameter_scope("vat"):
            h = F.vat_noise(x, x)
        return Doubling()(F.top_k_grad(h, 1))

    with pytest.raises(tc.PortError) as caught:
        tc.capture(model, (variable(2, 2, 2),))
    line, message = inspect.getsourcelines(model)[1], str(caught.value)
    assert f"VATNoise: it has no translation (in encoder/vat, at {__file__}:{line + 2})" in message
    for name in ("TopKGrad", "PythonFunction ReLU"):
        assert f"{name}: it has no translation (in the model itself, at {__file__}:{line + 3})" in (
            message
        )


class Stateful:
    total = None

    def __call__(self, x):
        self.total = x * 1 if self.total is None else self.total + x
        return self.total


def _branches_on_a_result(x):
    with nn.auto_forward():
        return x + 1 if F.sum(x * x).d < 1e6 else x


def _assigns_after_reading(x):
    y = x * 2
    doubled = y + y
    y[0] = 1
    return doubled + y


def _forgets_its_parameters(x):
    with nn.parameter_scope("", {}):
        return PF.affine(x, 2)


def _shares_memory(x):
    view = (x * 2).reshape((x.size,), unlink=True)
    with nn.auto_forward():
        return F.sin(view)


def _writes_unseen(x):
    with nn.auto_forward():
        F.assign(nn.parameter.get_parameter_or_create("last", x.shape, need_grad=False), x)
    return x * 2


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (lambda x: x + 1 if x.d.max() < 100 else x, "values of an input"),
        (_branches_on_a_result, r"values of the result of Sum, made at .*:\d+"),
        (lambda x: x * float(tc.to_numpy(x).max() < 100), r"a Variable, at .*refusals.py:\d+"),
        (_assigns_after_reading, "assigned to later"),
        (_forgets_its_parameters, "anew in each call"),
        (_writes_unseen, "no output depends on it"),
        (lambda x: (x * 2).masked_fill_(x, 0), "BoolFill, at .*, writes in place"),
        (_shares_memory, "reads a Variable that was not given values"),
        (Stateful(), "from one call to the next"),
        (lambda x: x.data * 2, "returned an NdArray"),
        (lambda x: F.transpose(x, (-1, 0)), "none negative"),
        (lambda x: F.max_pooling(x, (1, 1), (0, 1)), "stride of MaxPooling must be positive"),
        (lambda x: PF.embed(x * 100, 3, 2), "the source fails"),
        (lambda x: 1 / 0, "the source fails: ZeroDivisionError"),
    ],
)
def test_what_cannot_be_trusted_is_refused(model, complaint):
    with pytest.raises(tc.PortError, match=complaint):
        tc.capture(model, (variable(2, 3),))


def test_the_report_names_the_defects_that_the_model_meets():
    report = str(tc.capture(lambda x: F.sort(F.gelu(x)), (variable(2, 5),)).verify("numpy"))
    assert "Sort moves gradients by the sorting permutation" in report
    assert "GELU is the tanh form" in report
    assert "Round" not in report
