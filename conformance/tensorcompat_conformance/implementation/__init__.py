"""Checks a function of the user's, or of an outside framework's, against an op's definition."""
