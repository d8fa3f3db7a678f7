import itertools
import warnings

import nnabla as nn
import nnabla.functions as F
import numpy as np
import oneflow as flow
import pytest
import torch
from numpy.testing import assert_array_equal

import tensorcompat as tc
from tensorcompat.core.dtypes import DTYPES


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([1, 2.5], "float32"),
        ([], "float32"),
        ([[1], [2]], "int64"),
        (True, "bool"),
        (np.int32(3), "int32"),
        (np.zeros((0, 2), bool), "bool"),
        (np.arange(6, dtype=">i4").reshape(2, 3).T[::-1], "int32"),
    ],
)
def test_asarray_keeps_values_and_infers_the_dtype(array, data, dtype):
    x = array(data)
    assert (tc.backend_of(x), tc.dtype_of(x)) == (array.backend, dtype)
    assert_array_equal(tc.to_numpy(x), np.array(data, dtype), strict=True)


def test_neither_direction_shares_memory(array):
    source = np.ones(3, "float32")
    x = array(source)
    doubled = tc.mul(x, 2)
    source[:] = 5
    tc.to_numpy(x)[:] = 7
    assert_array_equal(tc.to_numpy((x, doubled)), [[1, 1, 1], [2, 2, 2]])


def test_a_tensor_crosses_to_every_backend(array, backend):
    moved = tc.asarray(tc.add(array([1, 2]), 1), backend)
    assert (tc.backend_of(moved), tc.dtype_of(moved)) == (backend, "int64")
    assert_array_equal(tc.to_numpy(moved), [2, 3])


def test_the_default_backend_is_that_of_like_then_of_the_data():
    data, like = torch.ones(1), flow.ones(1, dtype=flow.int32)
    assert isinstance(tc.asarray([1]), np.ndarray)
    assert isinstance(tc.asarray(data), torch.Tensor)
    assert isinstance(tc.asarray(data, like=like), flow.Tensor)
    assert tc.dtype_of(tc.asarray(data, like=like)) == "float32"
    assert isinstance(tc.asarray(data, "nnabla", like=like), nn.Variable)
    assert isinstance(tc.asarray([1], like=nn.NdArray((1,))), nn.NdArray)


@pytest.mark.parametrize("dtype", ["int32", np.int32, np.dtype("int32"), torch.int32, flow.int32])
def test_any_framework_can_name_the_dtype(backend, dtype):
    assert tc.dtype_of(tc.asarray([1.0], backend, dtype=dtype)) == "int32"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1], [2, 3]], {}, "rectangular"),
        ("text", {}, "real numbers"),
        ([1j], {}, "real numbers"),
        (None, {}, "real numbers"),
        (2**70, {}, "64 bits"),
        ([-1, 2**63], {}, "fit in int64"),
        (np.ones(1, "uint8"), {}, "got uint8"),
        (np.ma.masked_array([1.0], [True]), {}, "masked"),
        ([2**40], {"dtype": "int32"}, "does not fit in int32"),
        ([np.nan], {"dtype": "int64"}, "does not fit in int64"),
        ([1], {"dtype": "complex64"}, "got complex64"),
        ([1], {"requires_grad": True}, "floating-point"),
        ([1.0], {"device": "nowhere"}, "nowhere"),
        ([1.0], {"like": [1.0]}, "like must be a tensor"),
    ],
)
def test_asarray_refuses_bad_input(backend, data, options, message):
    with pytest.raises(tc.ArgumentError, match=f"^asarray: .*{message}"):
        tc.asarray(data, backend, **options)


def test_an_unknown_backend_is_refused_with_the_choices():
    with pytest.raises(tc.ArgumentError, match=r"numpy, torch, oneflow, nnabla.*got 'jax'"):
        tc.asarray([1], "jax")


def test_to_numpy_keeps_structure(array):
    found = tc.to_numpy({"a": (array(1), [array(2.0)]), "b": None})
    assert found == {"a": (1, [2.0]), "b": None}


def test_strides_are_row_major_whatever_the_layout(array):
    assert tc.strides(tc.permute(array(np.ones((2, 3, 4), "float32")), (2, 0, 1))) == (6, 3, 1)
    assert tc.strides(array(1.0)) == ()


def test_promotion_is_that_of_torch():
    tensors = [np.ones(shape, dtype) for dtype in DTYPES for shape in ((), (1,))]
    for a, b in itertools.product(tensors, [*tensors, True, 2, 0.5]):
        native = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in (a, b)]
        assert f"torch.{tc.dtype_of(tc.mul(a, b))}" == str(torch.result_type(*native))


@pytest.mark.parametrize("name", ["numpy", "torch", "oneflow"])
def test_a_python_float_is_not_rounded_first(name):
    assert tc.to_numpy(tc.mul(tc.asarray(1, name, dtype="float64"), 0.1)) == 0.1


@pytest.mark.parametrize("dtype", ["uint8", "int8", "complex64"])
@pytest.mark.parametrize("call", [tc.sin, lambda x: tc.unfold(x, 0, 1, 1)])
def test_a_wrong_dtype_gets_one_message_even_where_torch_would_accept_it(dtype, call):
    messages = set()
    for x in (np.ones(2, dtype), torch.ones(2, dtype=getattr(torch, dtype))):
        with pytest.raises(tc.ArgumentError, match=f"got {dtype}") as caught:
            call(x)
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_windows_too_large_to_allocate_are_refused(backend):
    with pytest.raises(tc.ArgumentError, match=r"^unfold: .*too large to allocate"):
        tc.unfold(tc.zeros(4_000_000, backend=backend), 0, 2_000_000, 1)


def test_the_portable_operators_agree(array):
    def formula(x, y):
        return -(x + y) * (x - 2.0) / y + 1.0 / (3.0 - x) + 0.5 * x

    x, y = np.float32([1, 2]), np.float32([4, -8])
    np.testing.assert_allclose(tc.to_numpy(formula(array(x), array(y))), formula(x, y), rtol=1e-6)
    slope = tc.grad(lambda x, y: tc.sum(formula(x, y)), (0, 1))(array(x), array(y))[0]
    np.testing.assert_allclose(tc.to_numpy(slope), [-0.25, 0.75], rtol=1e-6)
    assert (tuple(array(x).shape), array(x).ndim) == ((2,), 1)


class TestNnabla:
    def test_an_operator_cannot_cut_the_gradient_of_an_ndarray(self):
        x, weight = (nn.NdArray.from_numpy_array(np.float32([value])) for value in (2, 3))
        assert tc.to_numpy(tc.grad(lambda x: x * weight)(x)) == 3
        with pytest.raises((TypeError, tc.ArgumentError)):
            tc.grad(lambda x: weight * x)(x)

    def test_float64_narrows_with_one_warning_unless_asked_for(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert tc.dtype_of(tc.asarray(np.ones(2), "nnabla")) == "float32"
        assert [warning.filename for warning in caught] == [__file__]
        with pytest.raises(tc.UnsupportedError, match="nnabla has no dtype float64"):
            tc.asarray([1.0], "nnabla", dtype="float64")

    def test_integers_that_float32_would_round_are_refused(self):
        largest = tc.asarray([2**24 - 1], "nnabla")
        assert tc.to_numpy(largest) == 2**24 - 1
        with pytest.raises(tc.UnsupportedError, match=r"^asarray: .*16777216"):
            tc.asarray([2**24], "nnabla")
        with pytest.raises(tc.UnsupportedError, match=r"^to_numpy: "):
            tc.to_numpy(tc.add(largest, 2))
        with nn.auto_forward(), pytest.raises(tc.UnsupportedError, match=r"^add: "):
            tc.add(largest, 2)
        with pytest.raises(tc.UnsupportedError, match=r"^sub: "):
            tc.sub(nn.NdArray.from_numpy_array(np.array([2**24 + 1])), 2**24 - 1)

    def test_a_static_graph_is_read_afresh(self):
        x = tc.asarray([1.0], "nnabla")
        y = tc.mul(x, 2)
        assert tc.to_numpy(y) == 2
        x.d = 5
        assert tc.to_numpy(y) == 10

    def test_to_numpy_is_one_forward_pass_and_backward_then_works(self):
        x = tc.asarray(np.ones(200, "float32"), "nnabla", requires_grad=True)
        masked = F.dropout(x, 0.5)
        out = tc.mul(masked, 3)
        first, second = tc.to_numpy((masked, out))
        assert_array_equal(second, first * 3)
        out.backward()
        assert_array_equal(x.g, second)
        x.d = -1
        assert (tc.to_numpy(out) != -second).any()

    def test_an_eager_result_is_not_computed_again(self):
        with nn.auto_forward():
            out = tc.mul(F.dropout(tc.ones(200, backend="nnabla"), 0.5), 3)
        assert_array_equal(tc.to_numpy(out), tc.to_numpy(out))

    def test_an_unevaluated_variable_never_reads_as_zeros(self):
        def lazy():
            return F.add_scalar(tc.asarray([1.0], "nnabla"), 1)

        assert tc.to_numpy(tc.mul(nn.NdArray.from_numpy_array(np.float32([3])), lazy())) == 6
        waiting = lazy()
        with nn.auto_forward():
            assert tc.mul(waiting, 3).d == 6
        with pytest.raises(tc.ArgumentError, match="has no values"):
            tc.to_numpy(tc.sin(nn.Variable((2,))))

    def test_a_graph_deep_enough_to_end_the_process_is_refused(self):
        x = tc.asarray([1.0], "nnabla")
        with pytest.raises(tc.UnsupportedError, match="deeper"):
            for _ in range(100_000):
                x = tc.sin(x)
        assert 0 < tc.to_numpy(x) < 0.02


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
@pytest.mark.parametrize("size", [3, 600])
def test_a_later_write_to_the_data_changes_nothing(array, dtype, size):
    for _ in range(5):
        data = np.tri(size, dtype=dtype)
        x = array(data, requires_grad=dtype == "float32")
        data[:] = 1
        assert np.array_equal(tc.to_numpy(x), np.tri(size))
