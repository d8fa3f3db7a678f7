"""Generated programs of several ops, for the faults that no single call shows."""
