"""From gradients to changes of parameters."""
