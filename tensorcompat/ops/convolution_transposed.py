"""Transposed convolutions."""

__all__: list[str] = []
