"""Runs the cases of one job on workers."""
