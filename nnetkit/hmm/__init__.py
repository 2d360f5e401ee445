"""Phones as hidden Markov models: topology, decision tree and transition model."""
