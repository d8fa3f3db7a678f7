"""Ports: a model as a graph of ops, with its weights and the evidence that it is right."""
