"""Reading and adding at the positions that an index tensor names."""

__all__: list[str] = []
