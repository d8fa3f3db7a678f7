"""Writing values at given indices."""

__all__: list[str] = []
