"""The rules that the checker applies."""
