"""Cells, and the decoders that run them step by step."""
