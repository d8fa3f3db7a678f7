"""Adam and AdamW."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from tensorcompat import ops
from tensorcompat.core import checks
from tensorcompat.core.backend import Tensor
from tensorcompat.optim.optimizer import Optimizer, WeightState
from tensorcompat.optim.settings import Check, decay_rates, not_negative


class _Adam(Optimizer):
    _checks: ClassVar[Mapping[str, Check]] = {
        "lr": not_negative,
        "betas": decay_rates,
        "eps": not_negative,
        "weight_decay": not_negative,
        "amsgrad": checks.flag,
        "maximize": checks.flag,
    }
    _required = ("exp_avg", "exp_avg_sq")
    _optional = ("max_exp_avg_sq",)

    betas: tuple[float, float]
    eps: float
    amsgrad: bool
    decoupled_weight_decay: bool = True

    def _updated(self, weight: Tensor, gradient: Tensor, state: WeightState) -> Tensor:
        arithmetic, kept, (beta1, beta2) = self._arithmetic, state.tensors, self.betas
        if not kept:
            kept.update({key: ops.zeros_like(weight) for key in self._required})
        if self.maximize:
            gradient = ops.neg(gradient)
        decay = self.weight_decay if self.decoupled_weight_decay else 0.0
        if self.weight_decay and not decay:
            gradient = ops.add(gradient, ops.mul(weight, self.weight_decay))
        tensors = weight, gradient, kept["exp_avg"], kept["exp_avg_sq"]
        options = {"lr": self.lr, "beta1": beta1, "beta2": beta2, "eps": self.eps}
        if not self.amsgrad and arithmetic.adamw(
            tensors, state.step, weight_decay=decay, **options
        ):
            return weight
        if decay:
            weight = arithmetic.mul(weight, 1 - self.lr * decay)
        mean = kept["exp_avg"] = arithmetic.lerp(kept["exp_avg"], gradient, 1 - beta1)
        square = kept["exp_avg_sq"] = arithmetic.addcmul(
            arithmetic.mul(kept["exp_avg_sq"], beta2), gradient, gradient, value=1 - beta2
        )
        if self.amsgrad:
            largest = kept.get("max_exp_avg_sq", square)
            square = kept["max_exp_avg_sq"] = ops.maximum(largest, square)
        scale = arithmetic.div(ops.sqrt(square), (1 - beta2**state.step) ** 0.5)
        rate = self.lr / (1 - beta1**state.step)
        return arithmetic.addcdiv(weight, mean, arithmetic.add(scale, self.eps), value=-rate)


class Adam(_Adam):
    """`torch.optim.Adam`, for the weights of `net`.

    >>> net = tc.nn.build(tc.nn.LayerNorm(1), "numpy")
    >>> tc.optim.Adam(net, lr=0.25).step({"weight": tc.asarray([4.0])})
    >>> net.weight.round(4)
    array([0.75], dtype=float32)
    """

    _checks: ClassVar[Mapping[str, Check]] = {
        **_Adam._checks,
        "decoupled_weight_decay": checks.flag,
    }

    def __init__(
        self,
        net: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            net,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )


class AdamW(_Adam):
    """`torch.optim.AdamW`, for the weights of `net`. Its decay shrinks the weights themselves.

    >>> net = tc.nn.build(tc.nn.LayerNorm(1), "numpy")
    >>> tc.optim.AdamW(net, lr=0.25, weight_decay=1).step({"weight": tc.asarray([4.0])})
    >>> net.weight.round(4)
    array([0.5], dtype=float32)
    """

    def __init__(
        self,
        net: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            net,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
        )
