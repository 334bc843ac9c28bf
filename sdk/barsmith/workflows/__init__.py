"""Whole tasks, as users start them: train, collect, walk forward, tune, import and pack."""
