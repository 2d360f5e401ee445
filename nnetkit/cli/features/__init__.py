"""Tools for audio and features."""
