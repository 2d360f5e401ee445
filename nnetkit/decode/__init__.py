"""From network outputs to words, and scoring."""
