"""Moving pixels between an image's axes and its channels."""

__all__: list[str] = []
