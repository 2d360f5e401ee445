"""Acoustic features and their normalization."""
