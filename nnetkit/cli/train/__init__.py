"""Tools for examples and training."""
