"""Subtle faults of the kinds that frameworks have. A default run of the op must catch each."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tensorcompat as tc


class Fault(NamedTuple):
    op: str
    kernel: str
    # `wrong(right, *operands, **params)` stands in for the kernel `right`, on arrays.
    wrong: Callable
    # If true, it stands in for the gradient rule of the kernel's first operand.
    in_rule: bool = False
    devices: tuple[str, ...] = ("cpu", "card")


def scaled(right, *operands, **params):
    out = right(*operands, **params)
    return out * out.dtype.type(1.001)


def forcing(**forced):
    return lambda right, *operands, **params: right(*operands, **{**params, **forced})


def when(condition, wrong):
    def run(right, *operands, **params):
        if condition(*operands, **params):
            return wrong(right, *operands, **params)
        return right(*operands, **params)

    return run


def abort(*operands, **params):
    print("F1225 06:00:00.1 4242 kernel.cpp:7] Check failed: planted", flush=True)
    os.abort()


def hang(*operands, **params):
    if "PLANTED_HANG_MARK" in os.environ:
        open(os.environ["PLANTED_HANG_MARK"], "w").close()
    time.sleep(3600)


def refuse(*operands, **params):
    raise RuntimeError("<script>document.title = 'ran'</script> \x1b[31m[/red] & worse")


def scribble(right, x):
    out = right(x)
    x[...] = out
    return out


def overwrite(right, x, index, *, dim, length):
    out = np.zeros_like(right(x, index, dim=dim, length=length))
    out[(*[slice(None)] * dim, index)] = x
    return out


def lose_offset(right, flat, **params):
    whole = flat if flat.base is None else flat.base.reshape(-1)
    return right(whole[: flat.size], **params)


def pad_at_the_start(right, *operands, pads, **params):
    return right(*operands, pads=tuple(pair[::-1] for pair in pads), **params)


def one_pass_variance(right, x, *, dims, correction):
    count = np.prod([x.shape[dim] for dim in dims])
    moment = (x * x).mean(dims, keepdims=True) - x.mean(dims, keepdims=True) ** 2
    out = right(x, dims=dims, correction=correction)
    naive = moment * count / max(count - correction, 0)
    return naive.astype(x.dtype).reshape(out.shape) if x.size else out


def unshifted_softmax(right, x, *, dim):
    return np.exp(x) / np.exp(x).sum(dim, keepdims=True) if x.ndim else right(x, dim=dim)


def through_float32(right, *operands, **params):
    narrow = [x.astype("float32") if hasattr(x, "shape") else x for x in operands]
    return np.asarray(right(*narrow, **params)).astype(right(*operands, **params).dtype)


def has_dtype(prefix):
    return lambda *operands, **_: any(
        str(getattr(x, "dtype", "")).startswith(prefix) for x in operands
    )


def same_draws(right, like, **params):
    return np.random.default_rng(0).random(params["shape"], "float32")


def shared_by_rows(right, like, *, shape):
    return np.broadcast_to(right(like, shape=shape[-1:]), shape)


def scaled_from_a_float(right, like, *, shape, low, high):
    return low + (tc.rand(shape, like=like) * 4096).astype("int64") * (high - low) // 4096


def wrong_tail(right, x, **params):
    """As when the elements after the last full block take another path."""
    out = np.array(right(x, **params))
    if long_axes := [axis for axis, size in enumerate(out.shape) if size > 64]:
        np.moveaxis(out, long_axes[0], 0)[64:] *= out.dtype.type(2)
    return out


def swap_gates(right, x, h, *weights, **params):
    reset, update, new = np.split(weights[0], 3)
    return right(x, h, np.concatenate([update, reset, new]), *weights[1:], **params)


FAULTS = {
    "sin is off by 0.1%": Fault("sin", "sin", scaled),
    "matmul is off by 0.1%": Fault("matmul", "matmul", scaled),
    "conv1d is off by 0.1%": Fault("conv1d", "convolution", scaled),
    "layer_norm is off by 0.1%": Fault("layer_norm", "layer_norm", scaled),
    "softmax is off by 0.1%": Fault("softmax", "softmax", scaled),
    "attention is off by 0.1%": Fault("scaled_dot_product_attention", "attention", scaled),
    "wrong only with groups and dilation together": Fault(
        "conv1d",
        "convolution",
        when(lambda *_, groups, dilation, **__: groups > 1 and max(dilation) > 1, scaled),
    ),
    "the odd pad goes at the start": Fault("conv1d", "convolution", pad_at_the_start),
    "wrong only with output_padding": Fault(
        "conv_transpose1d",
        "transposed_convolution",
        when(lambda *_, output_padding, **__: any(output_padding), scaled),
    ),
    "layer_norm ignores eps": Fault("layer_norm", "layer_norm", forcing(eps=1e-5)),
    "group_norm ignores eps": Fault("group_norm", "group_norm", forcing(eps=1e-5)),
    "the weight is ignored without a bias": Fault(
        "layer_norm",
        "layer_norm",
        lambda right, x, w, b, **params: right(x, None if b is None else w, b, **params),
    ),
    "softplus ignores its threshold": Fault("softplus", "softplus", forcing(threshold=20.0)),
    "std ignores its correction": Fault("std", "std", forcing(correction=1)),
    "embedding leaves out the first row": Fault(
        "embedding",
        "embedding",
        lambda right, weight, index, **params: (
            right(weight, index, **params) * (index != 0)[..., None]
        ),
    ),
    "reflect pads as replicate does": Fault(
        "pad", "pad", when(lambda x, mode, **_: mode == "reflect", forcing(mode="replicate"))
    ),
    "a negative diagonal counts as 0": Fault(
        "tril", "triangle", when(lambda x, diagonal, **_: diagonal < 0, forcing(diagonal=0))
    ),
    "two gates are swapped": Fault("gru", "gru", swap_gates),
    "the storage offset is lost": Fault("as_strided", "as_strided", lose_offset),
    "a non-contiguous input is read in memory order": Fault(
        "reshape", "reshape", lambda right, x, shape: x.ravel("K").reshape(shape)
    ),
    "the variance cancels": Fault("var", "var", one_pass_variance),
    "softmax overflows": Fault("softmax", "softmax", unshifted_softmax),
    "expm1 cancels": Fault("expm1", "expm1", lambda right, x: np.exp(x) - x.dtype.type(1)),
    "log1p cancels": Fault("log1p", "log1p", lambda right, x: np.log(x + x.dtype.type(1))),
    "float64 is computed in float32": Fault(
        "exp", "exp", when(has_dtype("float64"), through_float32)
    ),
    "amax starts from 0": Fault(
        "amax", "amax", lambda right, x, dims: np.maximum(right(x, dims=dims), x.dtype.type(0))
    ),
    "amax drops NaN": Fault(
        "amax", "amax", lambda right, x, dims: np.fmax.reduce(x, dims, keepdims=True)
    ),
    "relu drops NaN": Fault("relu", "relu", lambda right, x: np.fmax(x, x.dtype.type(0))),
    "floor rounds towards 0": Fault("floor", "floor", lambda right, x: np.trunc(x)),
    "sign(0) is 1": Fault("sign", "sign", lambda right, x: right(x) + (x == 0)),
    "le is strict": Fault("le", "le", lambda right, a, b: tc.lt(a, b)),
    "float32 comes back as float64": Fault(
        "tanh", "tanh", lambda right, x: right(x).astype("float64")
    ),
    "int32 comes back as int64": Fault(
        "abs", "abs", when(has_dtype("int32"), lambda right, x: right(x).astype("int64"))
    ),
    "0-d comes back as 1-d": Fault("cos", "cos", lambda right, x: np.atleast_1d(right(x))),
    "the input is modified": Fault("relu", "relu", scribble),
    "indices are not checked": Fault(
        "index_select", "check_index", lambda right, index, size, **_: index % max(size, 1)
    ),
    "overlapping gradients are overwritten": Fault("as_strided", "put", overwrite),
    "repeated rows get one gradient": Fault("index_select", "put", overwrite),
    "a gradient is off by 0.1%": Fault(
        "log", "log", lambda right, g, *rest: tc.mul(right(g, *rest), 1.001), in_rule=True
    ),
    "relu has the slope 1 at 0": Fault(
        "relu", "relu", lambda right, g, out, x: tc.where(tc.lt(x, 0), 0.0, g), in_rule=True
    ),
    "each tied maximum gets the whole gradient": Fault(
        "amax", "amax", lambda right, g, out, x, dims: tc.where(tc.eq(x, out), g, 0.0), in_rule=True
    ),
    "a second-order term of sin is dropped": Fault(
        "sin", "sin", lambda right, g, out, x: right(g, out, tc.stop_gradient(x)), in_rule=True
    ),
    "a second-order term of matmul is dropped": Fault(
        "matmul",
        "matmul",
        lambda right, g, out, a, b: right(g, out, a, tc.stop_gradient(b)),
        in_rule=True,
    ),
    "uniform gives zeros": Fault("dropout", "uniform", lambda right, *x, **p: right(*x, **p) * 0),
    "uniform gives the same numbers on each call": Fault("dropout", "uniform", same_draws),
    "uniform is 3% too small": Fault(
        "dropout", "uniform", lambda right, *x, **p: right(*x, **p) * np.float32(0.97)
    ),
    "attention's rows share a mask": Fault(
        "scaled_dot_product_attention", "uniform", shared_by_rows
    ),
    "a GRU's layers are not dropped out": Fault("gru", "dropout", lambda right, x, p: x),
    "randn is 10% too wide": Fault(
        "randn", "randn", lambda right, *x, **p: (out := right(*x, **p)) + out / 10
    ),
    "randint has 12 bits": Fault("randint", "randint", scaled_from_a_float),
    "randperm only rotates": Fault(
        "randperm", "randperm", lambda right, like, n: np.roll(np.arange(n), n // 3)
    ),
    "multinomial takes the roots of its weights": Fault(
        "multinomial", "multinomial", lambda right, x, **params: right(np.sqrt(x), **params)
    ),
    "tanh is wrong beyond 64 elements of an axis": Fault("tanh", "tanh", wrong_tail),
    "it raises for a matrix": Fault("sin", "sin", when(lambda x: x.ndim > 1, refuse)),
    "it aborts for a matrix": Fault("sin", "sin", when(lambda x: x.ndim > 1, abort)),
    "it aborts for an empty tensor": Fault("exp", "exp", when(lambda x: x.size == 0, abort)),
    "it hangs for a matrix": Fault("sin", "sin", when(lambda x: x.ndim > 1, hang)),
}
# What a default run has to catch. The rest need a flag.
CAUGHT_BY_DEFAULT = list(FAULTS)
FAULTS["wrong only on the card"] = Fault("sin", "sin", scaled, devices=("card",))
