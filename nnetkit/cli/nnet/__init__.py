"""Tools that read networks."""
