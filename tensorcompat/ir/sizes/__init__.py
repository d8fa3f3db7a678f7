"""Symbolic sizes: their formulas, their guards, and the shapes that follow from them."""
