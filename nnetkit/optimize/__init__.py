"""The optimizer: one module for each pass."""
