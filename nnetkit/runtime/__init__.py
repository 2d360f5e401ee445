"""Running networks over utterances: caching, chunking and batching."""
