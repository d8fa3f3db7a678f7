"""Convolution at learned offsets."""

__all__: list[str] = []
