"""Generators of calls, a file for each family of ops. The catalog imports every file here."""
