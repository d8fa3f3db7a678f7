"""Draws the calls to check, and shrinks those that fail."""
