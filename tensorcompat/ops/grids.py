"""Reading an image at given positions."""

__all__: list[str] = []
