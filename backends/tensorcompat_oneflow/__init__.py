"""The plug-in for OneFlow. Importing this package imports no framework."""
