"""Builds a description of layers into a framework's own module, and calls it."""
