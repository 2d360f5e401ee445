"""Training examples in Kaldi's formats."""
