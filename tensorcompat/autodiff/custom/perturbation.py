"""Gradients of a black box, by simultaneous perturbation (SPSA)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorcompat import ops
from tensorcompat.autodiff.custom.arrays import as_array, call_on_arrays
from tensorcompat.core import checks
from tensorcompat.core.backend import Array, Function, Tensor
from tensorcompat.core.checks import checks_of, require_callable
from tensorcompat.core.errors import ArgumentError


def spsa(
    process: Callable[[Array, Array], Any],
    *,
    epsilon: float = 1e-3,
    samples: int = 1,
    workers: int = 0,
    seed: int | None = None,
) -> Callable[[Tensor, Tensor], Tensor]:
    """Makes `process(row, params_row)`, on NumPy arrays, into a differentiable `f(batch, params)`.

    For each input that needs a gradient, each row is run `2 * samples` times with every element
    moved by `epsilon`, in random directions that are new in each backward pass. They follow
    `seed`, or else `tc.manual_seed`. With `workers`, rows run in that many spawned processes, and
    `process` must be picklable. There is no second derivative, and no `jvp`.

    >>> gain = tc.spsa(lambda row, params: row * params, epsilon=0.25)
    >>> tc.grad(lambda params: tc.sum(gain(tc.ones(1, 3), params)))(tc.ones(1, 1))
    array([[3.]], dtype=float32)
    """
    with checks_of("spsa"):
        require_callable(process, "process")
        epsilon = float(checks.number(epsilon, "epsilon"))
        if not 0 < epsilon < math.inf:
            raise ArgumentError(f"epsilon must be finite and above 0; got {epsilon}")
        samples = checks.integer(samples, "samples", minimum=1)
        seed = None if seed is None else checks.integer(seed, "seed", minimum=0)
        run = _runner(process, checks.integer(workers, "workers", minimum=0))
    generator = None if seed is None else np.random.default_rng(seed)

    def forward(batch: Array, params: Array) -> Array:
        rows = run(_process_row, [(batch[i, ...], params[i, ...]) for i in range(len(batch))])
        with checks_of("spsa"):
            _require_one_shape(*rows)
        return np.stack(rows)

    def backward(
        needed: Sequence[bool], cotangent: Array, out: Array, batch: Array, params: Array
    ) -> list[Array | None]:
        # Each row and input has a stream of its own, whichever are needed and wherever they run.
        key = _shared_key() if generator is None else int(generator.integers(2**63))
        tasks = [
            (batch[i, ...], params[i, ...], cotangent[i, ...], which, epsilon, samples, (key, i))
            for i in range(len(batch))
            for which in (0, 1)
            if needed[which]
        ]
        found, count = run(_estimate, tasks), sum(needed)
        stacks = (np.stack(found[start::count]) for start in range(count))
        return [next(stacks) if need else None for need in needed]

    def function(batch: Tensor, params: Tensor) -> Tensor:
        with checks_of("spsa"):
            checks.floats(batch=batch)
            checks.floats(params=params)
            checks.tensors(batch=batch, params=params)
            shapes = tuple(batch.shape), tuple(params.shape)
            if shapes[0][:1] != shapes[1][:1] or shapes[0][:1] in ((), (0,)):
                raise ArgumentError(
                    "batch and params must have the same number of rows, at least one; "
                    f"got the shapes {shapes[0]} and {shapes[1]}"
                )
        return call_on_arrays("spsa", forward, backward, (batch, params))

    return function


def _shared_key() -> int:
    """Drawn on the NumPy backend, which `tc.manual_seed` reaches, so all backends get the same."""
    bits = ops.dropout(np.ones(63, np.float32)) > 0
    return int.from_bytes(np.packbits(bits).tobytes(), "big")


def _runner(process: Function, workers: int) -> Callable[[Function, Sequence[Any]], list[Any]]:
    """A function that gives `job(process, *task)` for each task."""
    if workers == 0:
        return lambda job, tasks: [job(process, *task) for task in tasks]
    # Importing multiprocessing would slow every `import tensorcompat`.
    from tensorcompat.autodiff.custom.pool import Pool

    return Pool(process, workers).run


def _process_row(process: Function, row: Array, params: Array) -> Array:
    # It gets copies, as an effect may work in place.
    result = process(row.copy(), params.copy())
    with checks_of("spsa"):
        result = np.asarray(result) if isinstance(result, (tuple, list)) else result
        return as_array(result, "the result of process", "float64").astype(np.float64, copy=False)


def _require_one_shape(first: Array, *others: Array) -> None:
    for other in others:
        if other.shape != first.shape:
            raise ArgumentError(
                f"process must always return one shape; got {first.shape} and {other.shape}"
            )


def _estimate(
    process: Function,
    row: Array,
    params: Array,
    cotangent: Array,
    which: int,
    epsilon: float,
    samples: int,
    key: tuple[int, ...],
) -> Array:
    """The gradient of the row (`which` is 0) or of its parameters (1), the other held still."""
    generator = np.random.default_rng([*key, which])
    x = (row, params)[which]
    total = np.zeros(x.shape)
    for _ in range(samples):
        step = epsilon * generator.choice((-1.0, 1.0), x.shape)
        ahead, behind = np.asarray(x + step, x.dtype), np.asarray(x - step, x.dtype)
        # The distance after rounding, which for a large element is far from 2 * epsilon.
        distance = ahead.astype(np.float64) - behind
        high, low = (
            _process_row(process, *((row, moved) if which else (moved, params)))
            for moved in (ahead, behind)
        )
        with checks_of("spsa"):
            _require_one_shape(cotangent, high, low)
            if (distance == 0).any():
                raise ArgumentError(
                    f"epsilon must be large enough to change each {x.dtype.name} element; "
                    f"got {epsilon} beside {np.abs(x[distance == 0]).max()}"
                )
        total += np.sum(cotangent * (high - low)) / distance
    return total / samples
