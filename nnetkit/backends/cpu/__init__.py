"""The tuned CPU executor."""
