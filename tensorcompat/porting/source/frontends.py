"""What a plug-in supplies to have its models read, and which plug-in reads a given one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorcompat.core import plugins, trees
from tensorcompat.core.dispatch import find_backend
from tensorcompat.core.errors import BackendUnavailableError
from tensorcompat.core.plugin_record import Plugin
from tensorcompat.porting.source.interface import Source

# Other programs' files, which are neither read nor written as models unless a plug-in does so.
FOREIGN_SUFFIXES = (".pt", ".pth", ".ckpt", ".onnx", ".h5")


class Frontend(ABC):
    """Recognises the models of one framework or format. Only `open` may import the framework."""

    # The objects that it reads, such as "a JAX function", for the message when none is given.
    description: str = ""
    # Those of the files that it reads, in lower case and with the dot.
    suffixes: tuple[str, ...] = ()
    # The keywords of `tc.capture` that `open` takes, such as "executor".
    options: tuple[str, ...] = ()

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    def accepts(self, source: object, inputs: object) -> bool:
        """By default a file with one of `suffixes`, or a callable of the plug-in's framework.

        A file is given as a Path, which need not exist.
        """
        if isinstance(source, Path):
            return source.suffix.lower() in self.suffixes
        return callable(source) and _framework_of(source, inputs) == self.plugin.name

    @abstractmethod
    def open(self, source: Any) -> Source:
        """`source` is something that it accepts. Those of `options` that are set come too."""


def _framework_of(model: object, inputs: object) -> str | None:
    """The model's class tells, or else its first input that has a frontend."""
    readers = [plugin for plugin in plugins.all_plugins() if plugin.frontend]
    for base in type(model).__mro__:
        for plugin in readers:
            if base.__module__.partition(".")[0] in plugin.imports:
                return plugin.name
    names = (backend.name for x in trees.leaves(inputs) if (backend := find_backend(x)))
    return next((name for name in names if any(x.name == name for x in readers)), None)


def frontend_of(plugin: Plugin) -> Frontend:
    assert plugin.frontend is not None
    with plugins.loading(plugin.name):
        frontend: Frontend = plugins.resolved(plugin.frontend)(plugin)
    return frontend


def frontends() -> Iterator[Frontend]:
    """One that is broken must not stop the others, and `tensorcompat doctor` shows it."""
    for plugin in plugins.all_plugins():
        if plugin.frontend:
            with suppress(BackendUnavailableError):
                yield frontend_of(plugin)


def frontend_for(source: object, inputs: object = None) -> Frontend | None:
    """Outside plug-ins are asked first, so that they can take over a special case."""
    ordered = sorted(frontends(), key=lambda frontend: frontend.plugin.name in plugins.BUILT_IN)
    return next((frontend for frontend in ordered if frontend.accepts(source, inputs)), None)


def readable_suffixes() -> list[str]:
    return [suffix for frontend in frontends() for suffix in frontend.suffixes]
