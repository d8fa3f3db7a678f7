"""The adjoint of a pendulum's ODE, stepped backwards with VJPs."""

from __future__ import annotations

import sys
from typing import Any

import tensorcompat as tc

STEP = 0.1


def advance(state: Any, stiffness: Any, time: Any) -> Any:
    """One Euler step of (angle, speed). Like many right-hand sides, it ignores `time`."""
    angle, speed = tc.split(state, 1)
    return tc.add(state, tc.cat([speed, tc.neg(tc.mul(stiffness, tc.sin(angle)))]), alpha=STEP)


def height(state: Any) -> Any:
    return tc.sub(1.0, tc.cos(tc.getitem(state, 0)))


def trajectory(state: Any, stiffness: Any, steps: int = 6) -> list[Any]:
    states = [state]
    for index in range(steps):
        states.append(advance(states[-1], stiffness, tc.full((), index * STEP, like=state)))
    return states


def adjoint_gradients(state: Any, stiffness: Any) -> tuple[Any, Any]:
    """The gradients of the final height by the first state and by the stiffness."""
    *states, last = trajectory(state, stiffness)
    adjoint, by_stiffness = tc.grad(height)(last), tc.zeros_like(stiffness)
    for index, earlier in reversed(list(enumerate(states))):
        _, pullback = tc.vjp(advance, earlier, stiffness, tc.full((), index * STEP, like=state))
        adjoint, contribution, _unused_time = pullback(adjoint)
        by_stiffness = tc.add(by_stiffness, contribution)
    return adjoint, by_stiffness


def curvature(state: Any, stiffness: Any, direction: Any) -> Any:
    """The Hessian of the final height by the first state, times `direction`."""
    slope = tc.grad(lambda start: height(trajectory(start, stiffness)[-1]))
    return tc.jvp(slope, (state,), (direction,))[1]


def main(backend: str = "numpy") -> None:
    state, stiffness = tc.asarray([1.0, 0.0], backend), tc.asarray(2.0, backend)
    print("gradients:", tc.to_numpy(adjoint_gradients(state, stiffness)))
    print("curvature:", tc.to_numpy(curvature(state, stiffness, tc.ones_like(state))))


if __name__ == "__main__":
    main(*sys.argv[1:])
