"""The model to be ported: its interface, its state, and the inputs that it is called with."""
