"""Splitting, stacking and reordering along axes."""

__all__: list[str] = []
