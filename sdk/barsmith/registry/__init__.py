"""Versions, aliases, halts, the evidence on each version, and the promotion gate."""
