"""The plug-in for NumPy. Importing this package imports no framework."""
