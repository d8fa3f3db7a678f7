"""Spreads the jobs of a run over this machine or a Dask cluster."""
