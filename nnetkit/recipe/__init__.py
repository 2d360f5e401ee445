"""Experiments: from a data folder and a YAML file to a trained model."""
