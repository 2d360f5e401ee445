"""Tools that turn audio or scores into words, and count their errors."""
