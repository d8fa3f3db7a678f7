"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Tensor
from tensorcompat.core.errors import ArgumentError
from tensorcompat.optim.optimizer import Optimizer, WeightState
from tensorcompat.optim.settings import Check, finite, not_negative


class SGD(Optimizer):
    """`torch.optim.SGD`, for the weights of `net`.

    >>> net = tc.nn.build(tc.nn.LayerNorm(1), "numpy")
    >>> tc.optim.SGD(net, lr=0.5).step({"weight": tc.asarray([4.0])})
    >>> net.weight
    array([-1.], dtype=float32)
    """

    _checks: ClassVar[Mapping[str, Check]] = {
        "lr": not_negative,
        "momentum": not_negative,
        "dampening": finite,
        "weight_decay": not_negative,
        "nesterov": checks.flag,
        "maximize": checks.flag,
    }
    _optional = ("momentum_buffer",)

    momentum: float
    dampening: float
    nesterov: bool

    def __init__(
        self,
        net: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            net,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _checked(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        found = super()._checked(settings)
        if found["nesterov"] and (not found["momentum"] or found["dampening"]):
            raise ArgumentError(
                "nesterov needs a momentum and no dampening; "
                f"got {found['momentum']} and {found['dampening']}"
            )
        return found

    def _updated(self, weight: Tensor, gradient: Tensor, state: WeightState) -> Tensor:
        arithmetic = self._arithmetic
        if self.maximize:
            gradient = ops.neg(gradient)
        if self.weight_decay:
            gradient = ops.add(gradient, ops.mul(weight, self.weight_decay))
        if self.momentum:
            if (velocity := state.tensors.get("momentum_buffer")) is None:
                velocity = ops.add(ops.zeros_like(weight), gradient)
            else:
                velocity = arithmetic.mul(velocity, self.momentum)
                velocity = arithmetic.add(velocity, gradient, alpha=1 - self.dampening)
            state.tensors["momentum_buffer"] = velocity
            if self.nesterov:
                gradient = ops.add(gradient, ops.mul(velocity, self.momentum))
            else:
                gradient = velocity
        return arithmetic.add(weight, gradient, alpha=-self.lr)
