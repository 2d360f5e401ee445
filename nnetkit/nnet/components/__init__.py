"""One class for each Kaldi component type."""
