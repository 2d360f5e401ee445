"""Builds graphs from a lexicon and a model: HCLG for decoding, and one for each transcript."""
