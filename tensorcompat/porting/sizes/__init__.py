"""Establishes how a graph depends on the sizes of its inputs."""
