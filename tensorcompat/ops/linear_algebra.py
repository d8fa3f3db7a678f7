"""Inverses, determinants and linear systems."""

__all__: list[str] = []
