"""Captures OneFlow models, by recording their eager calls."""

from tensorcompat_oneflow.capture.source import source_for

__all__ = ["source_for"]
