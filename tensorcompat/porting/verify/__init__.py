"""Compares a port with its source."""
