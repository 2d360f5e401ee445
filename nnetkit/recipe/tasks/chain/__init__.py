"""Flat-start LF-MMI: from a data folder and a lexicon to the folder of a recognizer."""
