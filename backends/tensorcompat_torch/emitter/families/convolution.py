"""Convolutions, poolings and the other ops on sliding windows."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import as_one, as_passed
from tensorcompat.codegen.syntax import Code, call, dotted
from tensorcompat_torch.emitter.entries import Entry, each, in_module, passed_to, per_axis


def _briefly(entry: Entry) -> Entry:
    """With one number for all spatial axes where they agree, and no stride that is the default."""

    def brief(op: str, **arguments: Any) -> Code:
        arguments = {name: x if as_one(x) is None else as_one(x) for name, x in arguments.items()}
        if "ceil_mode" in arguments and arguments["stride"] == arguments["kernel_size"]:
            arguments["stride"] = None
        return entry(op, **arguments)

    return brief


def _max_pool(op: str, **arguments: Any) -> Code:
    may_miss = arguments["dilation"] != 1 and arguments["padding"] != 0
    entry = passed_to("dilated_max_pool", dotted(f"F.{op}")) if may_miss else in_module("F")
    return entry(op, **arguments)


def _convolution(op: str, **arguments: Any) -> Code:
    if arguments["padding"] != "same" or arguments["stride"] == 1:
        return in_module("F")(op, **arguments)
    (x, weight), options = as_passed(op, {**arguments, "padding": 0})
    steps = {name: per_axis(arguments[name], int(op[-2])) for name in ("stride", "dilation")}
    return call("same_convolution", dotted(f"F.{op}"), x, weight, **options | steps)


def _avg_pool3d(op: str, **arguments: Any) -> Code:
    if arguments["padding"] == 0 and not arguments["ceil_mode"]:
        return in_module("F")(op, **arguments)
    arguments["stride"] = arguments["stride"] or arguments["kernel_size"]
    geometry = [per_axis(arguments.pop(name), 3) for name in ("kernel_size", "stride", "padding")]
    return call("padded_avg_pool3d", arguments.pop("x"), *geometry, **arguments)


_IN_FUNCTIONAL = ("conv_transpose", "adaptive_avg_pool", "adaptive_max_pool")

ENTRIES: dict[str, Entry] = {
    **{f"{kind}{n}d": _briefly(in_module("F")) for kind in _IN_FUNCTIONAL for n in (1, 2, 3)},
    **each(_briefly(_convolution), "conv1d conv2d conv3d"),
    **each(_briefly(_max_pool), "max_pool1d max_pool2d max_pool3d"),
    **each(_briefly(in_module("F")), "avg_pool1d avg_pool2d"),
    "avg_pool3d": _briefly(_avg_pool3d),
    "col2im": _briefly(passed_to("F.fold")),
    "im2col": _briefly(passed_to("F.unfold")),
}


HELPERS = {
    "same_convolution": '''
def same_convolution(convolve, x, weight, stride, dilation, **options):
    """With padding="same", which torch takes only without a stride."""
    pad = []
    for size, taps, step, gap in zip(x.shape[-len(stride) :], weight.shape[2:], stride, dilation):
        total = max((taps - 1) * gap - (size - 1) % step, 0)
        pad = [total // 2, total - total // 2, *pad]
    return convolve(F.pad(x, pad), weight, stride=stride, dilation=dilation, **options)
''',
    "padded_avg_pool3d": '''
def padded_avg_pool3d(x, kernel_size, stride, padding, divisor_override, **options):
    """F.avg_pool3d, which would refuse a window that is larger than the unpadded input."""
    geometry = kernel_size, stride, padding
    if all(taps <= size for taps, size in zip(kernel_size, x.shape[-3:])):
        return F.avg_pool3d(x, *geometry, divisor_override=divisor_override, **options)
    across = [numbers[1:] for numbers in geometry]
    down = (kernel_size[0], 1), (stride[0], 1), (padding[0], 0)
    planes = F.avg_pool2d(x.flatten(0, -4), *across, divisor_override=divisor_override, **options)
    columns = planes.flatten(-2)
    y = F.avg_pool2d(columns, *down, divisor_override=divisor_override and 1, **options)
    return y.reshape(*x.shape[:-3], y.shape[1], *planes.shape[2:])
''',
    "dilated_max_pool": '''
def dilated_max_pool(pool, x, *args, **options):
    """Where a window holds only padding, torch's backward pass would write outside x."""
    count = {F.max_pool1d: 1, F.max_pool2d: 2, F.max_pool3d: 3}[pool]
    ones = torch.ones(1, *x.shape[-count:])
    if pool(ones, *args, **{**options, "return_indices": True})[0].isinf().any():
        raise ValueError(f"a window steps over all of an input of shape {tuple(x.shape)}")
    return pool(x, *args, **options)
''',
}
