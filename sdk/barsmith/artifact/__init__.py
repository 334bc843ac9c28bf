"""Export, parity, the registry, and running a file."""
