"""Sizes that vary, as numbers that remember their formula."""
