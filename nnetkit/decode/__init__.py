"""Searches that turn a network's scores into words, and error rates."""
