"""The plug-in for PyTorch. Importing this package imports no framework."""
