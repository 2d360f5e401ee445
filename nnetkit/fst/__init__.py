"""OpenFst's files as arrays, and symbol tables."""
