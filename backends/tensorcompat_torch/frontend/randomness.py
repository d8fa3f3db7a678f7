"""Every random op in terms of a few, so that a source and its port draw alike."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tensorcompat.extend import Function, Tensor
from tensorcompat.porting.frontend import Draws, PortError
from tensorcompat_torch.frontend.crash_guards import require_safe
from tensorcompat_torch.frontend.float64 import in_float64


def _uniform(shape: Any) -> Tensor:
    return torch.rand(shape, dtype=torch.float32)


def _bernoulli(x: Tensor, p: Any = None, **_: Any) -> Tensor:
    """Dropout keeps an element if its draw is at least the chance to drop it."""
    chance = x if p is None else p
    chance = chance.detach() if torch.is_tensor(chance) else chance
    return (_uniform(x.shape) >= 1 - chance).to(x.dtype)


def _normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    mean, std = (x.detach() if torch.is_tensor(x) else x for x in (mean, std))
    if size is not None:
        return torch.randn(size, dtype=options.get("dtype")) * std + mean
    return torch.randn_like(mean + std) * std + mean


def _random_slopes(x: Tensor, slopes: Tensor, *settings: Any, **_: Any) -> Tensor:
    low, high, training = (*settings, *(1 / 8, 1 / 3, False)[len(settings) :])[:3]
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return x * slopes.copy_(torch.where(x > 0, 1.0, _uniform(x.shape) * (high - low) + low))


def _like(draw: Function) -> Function:
    return lambda x, dtype=None, **_: draw(x.shape, dtype=dtype or x.dtype)


_FORMULAS: dict[str, Function] = {
    "bernoulli": _bernoulli,
    "normal": _normal,
    "rand_like": _like(torch.rand),
    "randn_like": _like(torch.randn),
    "randint_like": lambda x, *limits, dtype=None, **_: torch.randint(
        *limits, x.shape, dtype=dtype or x.dtype
    ),
    "rrelu_with_noise": _random_slopes,
    "rrelu_with_noise_": lambda x, *args, **_: x.copy_(_random_slopes(x, *args)),
    "bernoulli_": lambda x, p=0.5, **_: x.copy_(_bernoulli(x, p)),
    "normal_": lambda x, mean=0.0, std=1.0, **_: x.copy_(torch.randn_like(x) * std + mean),
    "uniform_": lambda x, low=0.0, high=1.0, **_: x.copy_(torch.rand_like(x) * (high - low) + low),
    # A draw of exactly 0 would make Gumbel noise infinite.
    "exponential_": lambda x, rate=1.0, **_: x.copy_(
        -torch.log1p(-_uniform(x.shape).clamp(min=2.0**-25)) / rate
    ),
}


def formula_for(op: Any) -> Function | None:
    is_plain = op.namespace == "aten" and not any(a.is_out for a in op._schema.arguments)
    return _FORMULAS.get(op.overloadpacket.__name__) if is_plain else None


_STREAMS = {torch.ops.aten.rand: Draws.uniform, torch.ops.aten.randn: Draws.normal}
# Each takes the positional arguments of the op of its name.
_AS_OPS = (torch.ops.aten.randint, torch.ops.aten.randperm, torch.ops.aten.multinomial)


class GivenDrawsMode(TorchDispatchMode):  # type: ignore[misc]
    """At this level it also reaches the dropout inside attention and RNNs, and replayed code."""

    supports_higher_order_operators = True

    def __init__(self, draws: Draws, *, in_float64: bool = False) -> None:
        super().__init__()
        self.draws, self._in_float64 = draws, in_float64

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op would import the compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, torch._ops.HigherOrderOperator):
            raise PortError(f"the source calls {op.name()}, and a port has no control flow")
        require_safe(op, args)
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return self._run(op, args, kwargs)
        if (formula := formula_for(op)) is not None:
            with self:
                return formula(*args, **kwargs)
        result = self._run(op, args, kwargs)
        if (stream := _STREAMS.get(op.overloadpacket)) is not None:
            result.copy_(torch.from_numpy(stream(self._here(), tuple(result.shape))))
        elif op.overloadpacket in _AS_OPS:
            given = self._here().substitutes()[op.overloadpacket.__name__](*args)
            result.copy_(torch.as_tensor(given))
        return result

    def _here(self) -> Draws:
        """A checkpoint rewinds torch's generator, so a number from it tells a replay."""
        return self.draws.at(int(torch.randint(2**62, ())))

    def _run(self, op: Any, args: Any, kwargs: Any) -> Any:
        return in_float64(op, args, kwargs) if self._in_float64 else op(*args, **kwargs)
