"""Tools that copy and reshape tables."""
