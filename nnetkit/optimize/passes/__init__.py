"""One optimization in each module."""
