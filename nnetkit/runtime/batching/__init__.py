"""Cuts utterances into pieces, and gathers the pieces into batches of a few shapes."""
