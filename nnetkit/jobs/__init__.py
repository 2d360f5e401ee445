"""Arrays of shell commands, run on this machine or on Dask."""
