"""Where this torch has another gradient at a kink, tensorcompat's own rule takes over."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import KERNELS as CORE, Function, Kernel, Rule, Tensor
from tensorcompat_torch.autodiff import TorchAutodiff
from tensorcompat_torch.kernels.tables import KERNELS, SHORTCUTS
from tensorcompat_torch.kinks import CONVENTIONS, KINKS


def replace_unusual_kernels() -> None:
    for name, kink in KINKS.items():
        for kernel in kink.kernels.split() if CONVENTIONS[name] != "usual" else ():
            SHORTCUTS.pop(kernel, None)
            native = KERNELS.pop(kernel)
            if CORE[kernel].is_atomic:
                KERNELS[kernel] = _by_rules(CORE[kernel], native)


def _by_rules(kernel: Kernel, native: Function) -> Function:
    def run(*operands: Tensor, **params: Any) -> Any:
        def pullback(cotangents: Any, outputs: Any, inputs: Any, needed: Any) -> list[Tensor]:
            return [
                kernel.gradient(at, cotangents[0], outputs[0], inputs, params) if need else None
                for at, need in enumerate(needed)
            ]

        if (value := native(*operands, **params)) is NotImplemented:
            return value
        return TorchAutodiff().attach([value], operands, Rule(pullback))[0]

    return run
