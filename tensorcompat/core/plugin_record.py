"""What a plug-in says about itself. Built-in and outside packages use the same record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """The support for one framework or file format. Its module must import no framework."""

    name: str
    # Each is a `module:attribute`: an instance of a Backend, a subclass of Frontend, and a subclass
    # of Emitter. The last two are imported where the framework may be missing.
    backend: str | None = None
    frontend: str | None = None
    emitter: str | None = None
    # The top-level packages that define the framework's tensors and models. The first is the one
    # to import, and tells whether the framework is installed.
    imports: tuple[str, ...] = ()
    # What pip installs for it, with the framework's own distribution first.
    requirements: tuple[str, ...] = ()
    # The Pythons that it runs on, such as "3.10", oldest first, unless it runs on all.
    pythons: tuple[str, ...] = ()
    # The oldest and newest "major.minor" that the frontend supports, unless it supports all.
    versions: tuple[str, str] | None = None
    # Whether a newer version gets a warning instead of a refusal.
    tries_newer: bool = False
    # Environment variables that importing the framework sets, and no child process may inherit.
    sets_variables: tuple[str, ...] = ()
    # Defaults for the environment of worker processes.
    worker_variables: Mapping[str, str] = field(default_factory=dict)
    # A capture raises no Ctrl-C in these packages, which work for the framework, nor in functions
    # of these names, which its native code calls.
    helper_packages: tuple[str, ...] = ()
    native_callbacks: tuple[str, ...] = ()
