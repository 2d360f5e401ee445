"""Trains an encoder-decoder on pairs of a source, which is text or features, and a target."""
