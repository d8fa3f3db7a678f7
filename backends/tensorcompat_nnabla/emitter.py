"""Writes the eval graph, at the example's sizes, as an .nnp."""

from __future__ import annotations

from pathlib import Path

from tensorcompat.extend import Array, Emitter, Function, Shape, Tensor
from tensorcompat.porting.emitter import Trial, named_outputs


class NnpEmitter(Emitter):
    description = "an .nnp"
    suffix = ".nnp"
    _builds_model = True

    def write(self, path: Path) -> None:
        from tensorcompat_nnabla import nnp

        self.model._program.graph("eval")  # Tells why, if there is none.
        (trial,) = self._trials()
        call = self.model._examples.call("eval", trial.sizes, trial.recipes)
        host = self.model.build("nnabla").eval()
        self._inputs = [slot.name for slot in call.signature.slots]
        self._outputs: dict[str, Shape] = {}

        def forward(variables: list[Tensor]) -> dict[str, Tensor]:
            args, kwargs = call.signature.arrange(variables)
            outputs = {name: x for (_, name), x in named_outputs(host(*args, **kwargs)).items()}
            self._outputs = {name: x.shape for name, x in outputs.items()}
            return outputs

        nnp.save(str(path), host, forward, dict(zip(self._inputs, call.arrays, strict=True)))

    def load(self, path: Path) -> Function:
        from tensorcompat_nnabla import nnp

        run = nnp.load(str(path))

        def forward(*arrays: Array) -> list[Array]:
            found = run(dict(zip(self._inputs, arrays, strict=True)))
            return [found[name].reshape(shape) for name, shape in self._outputs.items()]

        return forward

    def _trials(self) -> list[Trial]:
        return [trial for trial in super()._trials() if trial.mode == "eval"][:1]
