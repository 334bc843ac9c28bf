"""The bootstrap interval and the probability of overfitting. Every Sharpe ratio here is per bar."""

from itertools import combinations

import numpy as np

from barsmith.core.arrays import Array
from barsmith.registry.deflated_sharpe import CONFIDENCE, sharpe_of_means

RESAMPLES = 1000


def block_length(bars: int) -> int:
    return max(1, round(bars ** (1 / 3)))


def sharpe_interval(returns: Array) -> tuple[float, float]:
    """By a circular block bootstrap. Only each block's two sums are needed, so no resample is built."""
    count, block = len(returns), block_length(len(returns))
    wrapped = np.r_[0.0, returns, returns[: block - 1]]
    running = np.stack([wrapped, wrapped**2]).cumsum(axis=1)
    means = (running[:, block:] - running[:, :-block]) / block
    rng, parts = np.random.default_rng(0), 10  # in parts, to bound memory on minute bars
    draws = (rng.integers(count, size=(RESAMPLES // parts, round(count / block))) for _ in range(parts))
    ratios = [sharpe_of_means(*means.take(starts, axis=1).mean(-1)) for starts in draws]
    low, high = np.quantile(ratios, [1 - CONFIDENCE, CONFIDENCE])
    return float(low), float(high)


def overfitting_probability(returns: Array, blocks: int = 16) -> float:
    """How often the best of `returns[trial]` on half of the blocks is in the worse half on the others.

    Combinatorially symmetric cross-validation (Bailey et al., 2015). A tie with the median counts half.
    """
    pieces = np.array_split(returns, blocks, axis=1)
    moments = np.array([[piece.mean(1), np.square(piece).mean(1)] for piece in pieces]).transpose(1, 0, 2)
    halves = np.array(list(combinations(range(blocks), blocks // 2)))
    chosen = np.zeros((len(halves), blocks))
    np.put_along_axis(chosen, halves, 2 / blocks, axis=1)
    inside, outside = (sharpe_of_means(*(half @ moments)) for half in (chosen, 2 / blocks - chosen))
    winner = np.take_along_axis(outside, inside.argmax(1)[:, None], axis=1)
    lead = np.sign(winner - outside).sum(1)
    return float(np.mean((1 - np.sign(lead)) / 2))
