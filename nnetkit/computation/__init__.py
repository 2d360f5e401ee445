"""The NnetComputation: commands, analysis, checker, listing and files."""
