"""Tools for lattices, alignments and rescoring."""
