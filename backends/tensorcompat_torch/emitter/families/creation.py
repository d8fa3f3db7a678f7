"""New tensors, and random draws."""

from __future__ import annotations

from typing import Any

from tensorcompat.codegen.expressions import as_passed, is_float
from tensorcompat.codegen.syntax import Code, call, method
from tensorcompat.porting.emitter import INTEGERS
from tensorcompat_torch.emitter.entries import DEVICE, Entry, dtype_code, each, given, in_module

_on_device = in_module("torch", device=DEVICE)


def _full(op: str, size: Any, fill_value: Any, dtype: Any, **place: Any) -> Code:
    if dtype is None or fill_value not in (0, 1) or repr(fill_value) == "-0.0":
        return _on_device(op, size=size, fill_value=fill_value, dtype=dtype, **place)
    function = "torch.ones" if fill_value else "torch.zeros"
    return call(function, *(size or [()]), dtype=dtype, device=DEVICE)


def _arange(op: str, start: Any, end: Any, step: Any, dtype: Any, **_: Any) -> Code:
    ends = [n for n in (start, end) if n is not None]
    if dtype in map(dtype_code, INTEGERS) and is_float(ends[-1]):  # torch would cut the end.
        ends[-1] = call(
            "math.floor" if not isinstance(step, Code) and step < 0 else "math.ceil", ends[-1]
        )
    ends = ends if type(step) is int and step == 1 else [*[0] * (2 - len(ends)), *ends, step]
    return call("torch.arange", *ends, **given(dtype=dtype), device=DEVICE)


def _linspace(op: str, **arguments: Any) -> Code:
    if (dtype := arguments["dtype"]) not in map(dtype_code, INTEGERS):
        return _on_device(op, **arguments)
    args, _ = as_passed(op, arguments)
    return method(call("spaced_integers", *args, DEVICE), "to", dtype)


def _filled(op: str, size: Any, dtype: Any, **_: Any) -> Code:
    return call(f"torch.{op}", *(size or [()]), **given(dtype=dtype), device=DEVICE)


def _randint(op: str, low: Any, high: Any, size: Any, dtype: Any, **_: Any) -> Code:
    """`low` may be left out, and then the others may stand one place early, as in torch."""
    args = given(low=low, high=high, size=size).values()
    return call("torch.randint", *args, **given(dtype=dtype), device=DEVICE)


ENTRIES: dict[str, Entry] = {
    **each(_on_device, "eye hann_window randperm"),
    **each(_filled, "ones rand randn zeros"),
    **each(in_module("torch"), "full_like multinomial ones_like rand_like randn_like zeros_like"),
    "arange": _arange,
    "full": _full,
    "linspace": _linspace,
    "normal": lambda _, shape, like, dtype=None: _filled("randn", [shape], dtype),
    "one_hot": lambda _, x, num_classes: call("F.one_hot", method(x, "long"), num_classes),
    "randint": _randint,
    "uniform": lambda _, shape, like, dtype=None: _filled("rand", [shape], dtype),
}


HELPERS = {
    "spaced_integers": '''
def spaced_integers(start, end, steps, device):
    """torch.linspace, which would space integers in floats, so that some are one too low."""
    start, end = (torch.as_tensor(x, dtype=torch.int64, device=device) for x in (start, end))
    counts, gaps = torch.arange(steps, device=device), max(steps - 1, 1)
    carried = counts * ((end - start) % gaps)
    floors = start + counts * ((end - start) // gaps) + carried // gaps
    return floors + ((floors < 0) & (carried % gaps != 0))
''',
}
