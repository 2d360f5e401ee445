"""The layer families. Each module maps its layer names to their options and their builder."""
