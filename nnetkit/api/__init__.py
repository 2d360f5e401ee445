"""The public Python API, which `nnetkit` itself exports."""
