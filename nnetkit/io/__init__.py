"""Kaldi's files: tokens, matrices, tables, pipes and audio."""
