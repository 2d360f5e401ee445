"""Cuts a model into computations, and has the runtime run them."""
