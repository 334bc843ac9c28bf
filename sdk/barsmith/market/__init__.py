"""Bars, clocks, symbols and costs."""
