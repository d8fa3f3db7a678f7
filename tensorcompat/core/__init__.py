"""Backends, kernels, dispatch and what they share. It knows no op and no framework."""
