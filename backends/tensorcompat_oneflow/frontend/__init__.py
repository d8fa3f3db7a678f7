"""Captures OneFlow models, by recording their eager calls."""

from __future__ import annotations

from typing import Any

from tensorcompat.extend import Frontend, Source


class OneFlowFrontend(Frontend):
    description = "a OneFlow module"

    def open(self, source: Any) -> Source:
        from tensorcompat_oneflow.frontend.source import source_for

        return source_for(source)
