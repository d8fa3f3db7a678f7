"""The nnabla frontend: a function of Variables, a Module or an .nnp file, as a graph of ops."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tensorcompat.extend import Frontend, Source, holds_nnp


class NnablaFrontend(Frontend):
    description = "a function of nnabla Variables"
    suffixes = (".nnp", ".nntxt", ".prototxt")
    options = ("executor",)

    def accepts(self, source: object, inputs: object) -> bool:
        return super().accepts(source, inputs) or (isinstance(source, Path) and holds_nnp(source))

    def open(self, source: Any, executor: str | None = None) -> Source:
        from tensorcompat_nnabla.frontend.function_source import FunctionSource
        from tensorcompat_nnabla.frontend.nnp_source import NnpSource

        return NnpSource(source, executor) if isinstance(source, Path) else FunctionSource(source)
