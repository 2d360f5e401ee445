"""Whole models: their parts, files, training and use."""
