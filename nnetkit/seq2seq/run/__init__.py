"""Runs a description, as compiled computations."""
