"""Interpolation and region pooling."""

__all__: list[str] = []
