"""The backtest, its figures and baselines, the verdict and the report."""
