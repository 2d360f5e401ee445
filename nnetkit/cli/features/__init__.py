"""Tools for audio, features and scoring."""
