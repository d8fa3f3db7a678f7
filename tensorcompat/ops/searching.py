"""Finding, counting and repeating values."""

__all__: list[str] = []
