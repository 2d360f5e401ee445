"""Computations, requests and options in files."""
