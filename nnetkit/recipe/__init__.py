"""Experiments: one driver takes any task from its data and a YAML file to a trained model."""
