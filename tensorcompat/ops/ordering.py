"""Sorting, and the positions of extremes."""

__all__: list[str] = []
