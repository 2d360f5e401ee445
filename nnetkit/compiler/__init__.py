"""From a network and a request to an NnetComputation."""
