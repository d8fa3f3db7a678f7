"""Gradients that the user supplies: in ops, in NumPy, by perturbation, or as hooks."""
