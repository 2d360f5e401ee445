"""The command line: a dispatcher, and one module for each tool."""
