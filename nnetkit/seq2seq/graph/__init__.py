"""Describes a model: variables, layers and tensor arrays."""
