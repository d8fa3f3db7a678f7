"""Captures OneFlow models, by recording their eager calls."""

from tensorcompat_oneflow.frontend.source import source_for

__all__ = ["source_for"]
