"""Gradients of functions: by each framework's own autograd, or else by a tape."""
