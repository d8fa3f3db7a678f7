"""The plug-in for nnabla. Importing this package imports no framework."""
