"""Writes a failing case as a script that reproduces it."""

from __future__ import annotations

import base64
import inspect
import re
import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tensorcompat.core import dtypes, tolerance, trees
from tensorcompat.core.backend import Array
from tensorcompat.core.tolerance import Expectation
from tensorcompat_conformance.generate import routes
from tensorcompat_conformance.generate.case import Case, view_call
from tensorcompat_conformance.oracle import distributions, probes

if TYPE_CHECKING:
    from tensorcompat.workers.client import Worker
    from tensorcompat_conformance.run.trial import Trial

_LARGEST_LITERAL = 400

_READING = (
    "results = tc.to_numpy(list(results) if isinstance(results, (tuple, list)) else [results])"
)

_COMPARISON = """\
for result, (right, allowed) in zip(results, expected, strict=True):
    assert (result.dtype, result.shape) == (right.dtype, right.shape), (result.dtype, result.shape)
    with np.errstate(all="ignore"):
        close = abs(1.0 * result - right) <= allowed if right.dtype.kind == "f" else False
    close |= (result == right) | ({undefined}(result) & {undefined}(right)) | np.isinf(allowed)
    assert close.all(), f"got {{result}}, expected {{right}}"
"""

_REFUSAL = """\
try:
    tc.to_numpy({call})
except tc.ArgumentError as error:
    assert str(error) == {message!r}, error
else:
    raise AssertionError("the call was not refused")
"""


class Code(str):
    """Text that stands as code inside the repr of a tuple or list."""

    def __repr__(self) -> str:
        return str(self)


def literal(array: Array) -> str:
    if array.size > _LARGEST_LITERAL:
        packed = base64.b64encode(zlib.compress(array.tobytes())).decode()
        raw = f'np.frombuffer(zlib.decompress(base64.b64decode("{packed}")), "{array.dtype}")'
        return f"{raw}.reshape({array.shape})"
    if array.size == 0:
        return f'np.zeros({array.shape}, "{array.dtype}")'
    # The shortest digits that give the same value in the array's own dtype.
    shortest = np.array([Code(str(x)) for x in array.flat], object).reshape(array.shape)
    return f'np.array({shortest.tolist()!r}, "{array.dtype}")'


@dataclass(frozen=True)
class _Use:
    leaf: int


def call_source(case: Case, backend: str, function: str = "") -> str:
    seen, shared = [], []
    uses = trees.leaves(case.arguments([*map(_Use, range(len(case.leaves)))], backend))
    for position, (leaf, layout) in enumerate(zip(case.leaves, case.layouts, strict=True)):
        name = f"x{position}"
        if layout != "plain":
            op, argument = view_call(layout, leaf.ndim)
            name = f"tc.{op}({name}, {argument})"
            # A framework may fail only when it gets the very same tensor twice.
            if uses.count(_Use(position)) > 1:
                shared.append(f"view{position}={name}")
                name = f"view{position}"
        seen.append(Code(name))
    args, kwargs = case.arguments(seen, backend)
    listed = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    function = function or f"tc.{case.op}"
    source = f"{function}({', '.join(listed)})"
    return f"(lambda {', '.join(shared)}: {source})()" if shared else source


def reproducer(trial: Trial, route: str, worker: Worker, call: str = "", setup: str = "") -> str:
    """`call` is code that takes the place of the op's call, and `setup` is what it needs."""
    backend, modes, device = worker.backend, worker.info["modes"], worker.info["device"]
    case = probes.placed(trial.case, device)
    mode = probes.mode_of(case, modes)
    place = f'"{backend}"' + (", like=like" if mode != modes[0] else "")
    place += f", device={device!r}" if device else ""
    tracked = case.wrt if probes.needs_gradients(case, route) else ()
    lines = [
        f"x{i} = {_tensor(case, leaf, place + ', requires_grad=True' * (i in tracked))}"
        for i, leaf in enumerate(case.leaves)
    ]
    body = "\n".join([*lines, *_check(trial, route, call or call_source(case, backend), place)])
    if mode != modes[0]:
        entering = f'with load_backend("{backend}").mode("{mode}") as like:\n'
        body = entering + textwrap.indent(body, "    ")
    definitions = [] if route in ("value", "distribution", "invalid") else _definitions(route)
    code = "\n".join([*[setup + "\n"] * bool(setup), *definitions, body])
    return f"{used_imports(code)}\n\n{code.rstrip()}\n"


def _tensor(case: Case, array: Array, place: str) -> str:
    dtype = case.dtype_of(array)
    named = f', dtype="{dtype}"' if dtype in dtypes.HALVES else ""
    return f"tc.asarray({literal(array)}, {place}{named})"


def _check(trial: Trial, route: str, call: str, place: str) -> list[str]:
    if route == "invalid":
        return [_REFUSAL.format(call=call, message=trial.refusal.get("message"))]
    oracle, case = trial.oracle, trial.case
    if route == "distribution":
        examining = call.replace(f"tc.{case.op}(", f'examine("{case.op}", ')
        seeding = f"tc.manual_seed({case.seed})"
        return [seeding, f"problem = {examining}.problem", "assert not problem, problem"]
    lines = [f"results = {call}"]
    if oracle is None:
        return lines
    if route != "value":
        inputs = ", ".join(f"x{position}" for position in case.wrt)
        floats = [i for i, dtype in enumerate(oracle.dtypes) if dtypes.is_float(dtype)]
        picked = f"[{call}]"
        if oracle.returns_sequence:
            picked = f"[out for i, out in enumerate({call}) if i in {floats}]"
        lines = [f"f = lambda {inputs}: {picked}"]
        for name, arrays in (("cotangents", oracle.cotangents), ("tangents", oracle.tangents)):
            made = ", ".join(_tensor(case, array, place) for array in arrays)
            lines.append(f"{name} = [{made}]")
        lines.append(f"results = {route}(f, [{inputs}], cotangents, tangents)")
    try:
        expected = oracle.expected(route)
    except Exception:  # The call in the script raises the same error.
        return lines
    if expected is None:
        return [*lines, _READING]
    unchanged = [
        f"np.testing.assert_array_equal(tc.to_numpy(x{i}), before[{i}])"
        for i in range(len(case.leaves))
    ]
    before = f"before = tc.to_numpy([{', '.join(f'x{i}' for i in range(len(case.leaves)))}])"
    return [before, *lines, _READING, comparison(expected), *unchanged]


def comparison(expected: Sequence[Expectation]) -> str:
    """Code that asserts what the list of arrays called `results` should hold."""
    with np.errstate(all="ignore"):
        pairs = "".join(
            f"    ({literal(_as_read(x))}, {literal(_rounded(x.allowed))}),\n" for x in expected
        )
        singular = any(x.nan_equals_infinity and not np.isfinite(x.values).all() for x in expected)
    asserts = _COMPARISON.format(undefined="~np.isfinite" if singular else "np.isnan")
    return f"expected = [\n{pairs}]\n{asserts.rstrip()}"


def _as_read(x: Expectation) -> Array:
    """`tc.to_numpy` gives float16 as it is, and bfloat16 as float32."""
    values = tolerance.rounded(x.values, x.dtype)
    return values.astype(x.dtype) if x.dtype == "float16" else values


def _rounded(allowed: Array) -> Array:
    return np.array([float(f"{x:.2g}") for x in allowed.flat]).reshape(allowed.shape)


def _definitions(name: str) -> list[str]:
    """The source of a route, after that of the functions that it uses."""
    source = re.sub(r": Any| -> Any", "", inspect.getsource(routes.function_of(name)))
    helpers = ("dot", "native_backward", "slopes", "gradient_of", "derivative_of")
    used = [helper for helper in helpers if helper != name and f"{helper}(" in source]
    return list(
        dict.fromkeys([*(text for helper in used for text in _definitions(helper)), source])
    )


def used_imports(code: str) -> str:
    lines = {
        "import base64, zlib": r"base64\.",
        "import functools": r"functools\.",
        "import numpy as np": r"np\.",
        "from numpy import inf, nan": r"\b(inf|nan)\b",
        "import tensorcompat as tc": r"tc\.",
        "from tensorcompat.extend import load_backend": r"load_backend\(",
        f"from {distributions.__name__} import examine": r"examine\(",
    }
    return "\n".join(line for line, use in lines.items() if re.search(use, code))
