"""A model as a graph of ops. It knows no framework and no verification."""
