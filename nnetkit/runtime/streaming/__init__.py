"""Streams: looped computations, and the state that each stream keeps between chunks."""
