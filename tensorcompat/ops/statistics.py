"""Variances, norms and log-sum-exp."""

__all__: list[str] = []
