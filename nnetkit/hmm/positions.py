"""Kaldi's marks for a phone's position in its word."""

# The ending of a phone's name, and what word_boundary.int calls it. Any other phone is "nonword".
POSITION_OF_SUFFIX = {"_B": "begin", "_I": "internal", "_E": "end", "_S": "singleton"}
