"""Figures, the verdict, walk-forward and the report."""
