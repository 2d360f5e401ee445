"""Tools that build decoding graphs and align transcripts."""
