"""The plug-in for NumPy. Importing this package imports no framework."""

from tensorcompat.extend import Plugin

plugin = Plugin(
    name="numpy",
    backend="tensorcompat_numpy.backend:backend",
    imports=("numpy",),
    requirements=("numpy>=1.26",),
)
