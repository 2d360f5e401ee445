"""N-gram language models: ARPA files, and what Kaldi makes of them."""
