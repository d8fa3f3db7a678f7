"""Rounding, remainders and bounds."""

__all__: list[str] = []
