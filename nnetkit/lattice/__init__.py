"""Lattices: their files, and what is computed from them."""
