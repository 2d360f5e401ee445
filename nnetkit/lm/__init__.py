"""N-gram language models.

`arpa` reads one into the arrays of `ngrams`. From those, `backoff_fst` makes G.fst and
`const_arpa_file` writes G.carpa. `scoring` applies either file to a graph of words.
"""
