"""Training: examples, objectives, updaters and the trainer."""
