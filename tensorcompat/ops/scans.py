"""Running products, maxima and sums along an axis."""

__all__: list[str] = []
