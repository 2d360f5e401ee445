"""Errors, logging, options and index arrays."""
