"""The statistics that tell skill from luck. Every Sharpe ratio here is per bar."""

import math
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.config import Config

Array = NDArray[np.float64]
CONFIDENCE = 0.95
"""One-sided, so the interval that agrees with it holds 90%."""
FEWEST_BETS = 30
RESAMPLES = 1000
NORMAL = NormalDist()


def sharpe(returns: Array) -> Any:
    """Along the last axis; 0 where nothing varies."""
    return _sharpe(returns.mean(-1), np.square(returns).mean(-1))


def _sharpe(mean: Array, mean_square: Array) -> Array:
    variance = mean_square - mean**2
    varies = variance > 1e-12 * mean_square
    return np.where(varies, mean / np.sqrt(np.where(varies, variance, 1)), 0.0)


def block_length(bars: int) -> int:
    return max(1, round(bars ** (1 / 3)))


def sharpe_interval(returns: Array) -> tuple[float, float]:
    """By a circular block bootstrap. A block is known by its two sums, so no resample is ever built."""
    count, block = len(returns), block_length(len(returns))
    wrapped = np.r_[0.0, returns, returns[: block - 1]]
    running = np.stack([wrapped, wrapped**2]).cumsum(axis=1)
    means = (running[:, block:] - running[:, :-block]) / block
    rng, parts = np.random.default_rng(0), 10  # in parts, to bound memory on minute bars
    draws = (rng.integers(count, size=(RESAMPLES // parts, round(count / block))) for _ in range(parts))
    ratios = [_sharpe(*means.take(starts, axis=1).mean(-1)) for starts in draws]
    low, high = np.quantile(ratios, [1 - CONFIDENCE, CONFIDENCE])
    return float(low), float(high)


def expected_best(trials: int) -> float:
    """The expected maximum of this many standard normal draws (Bailey and Lopez de Prado, 2014)."""
    if trials < 2:
        return 0.0
    near, far = NORMAL.inv_cdf(1 - 1 / trials), NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return (1 - np.euler_gamma) * near + np.euler_gamma * far


class Moments(Config):
    """All that the deflated Sharpe ratio needs of a series of returns."""

    bars: int
    sharpe: float
    skew: float = 0
    kurtosis: float = 3
    """Raw: 3 for a normal distribution."""

    @classmethod
    def of(cls, returns: Array) -> "Moments":
        if not (ratio := float(sharpe(returns))):
            return cls(bars=len(returns), sharpe=0)
        scaled = (returns - returns.mean()) / returns.std()
        squared = scaled * scaled
        skew, kurtosis = np.mean(squared * scaled), np.mean(squared * squared)
        return cls(bars=len(returns), sharpe=ratio, skew=skew, kurtosis=kurtosis)

    @classmethod
    def of_means(cls, bars: int, first: float, second: float, third: float, fourth: float) -> "Moments":
        """From the means of the returns' first four powers."""
        if (variance := second - first**2) <= 1e-12 * second:
            return cls(bars=bars, sharpe=0)
        skew = (third - 3 * first * second + 2 * first**3) / variance**1.5
        kurtosis = (fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4) / variance**2
        return cls(bars=bars, sharpe=first / math.sqrt(variance), skew=skew, kurtosis=kurtosis)

    def means(self, deviation: float) -> Array:
        """The inverse of `of_means`, for returns with this standard deviation."""
        s, skew = self.sharpe, self.skew
        standard = [s, s**2 + 1, s**3 + 3 * s + skew, s**4 + 6 * s**2 + 4 * s * skew + self.kurtosis]
        return np.array(standard) * deviation ** np.arange(1, 5)

    def chance_above(self, threshold: float) -> float:
        """The probabilistic Sharpe ratio: the confidence that the true ratio exceeds `threshold`."""
        variance = 1 - self.skew * self.sharpe + (self.kurtosis - 1) / 4 * self.sharpe**2
        return NORMAL.cdf((self.sharpe - threshold) * math.sqrt((self.bars - 1) / max(variance, 1e-12)))

    def deflated(self, trials: int, no_skill: float = 0.0) -> float:
        """The confidence of beating the best of `trials` strategies whose true ratio is `no_skill`.

        They are taken to vary as independent ones would. The variance that the trials showed is
        not used: it is noise when they are few, and mostly measures their costs when they are many.
        """
        return self.chance_above(no_skill + expected_best(trials) / math.sqrt(self.bars))


class Evidence(Config):
    """Enough of a result to deflate it again when more trials have been made."""

    moments: Moments
    no_skill: float
    """The Sharpe ratio to beat: 0, or more where random traders profit from the market's drift."""

    def confidence(self, trials: int) -> float:
        return self.moments.deflated(trials, self.no_skill)


def percent(share: float) -> str:
    """Rounded down, so that a confidence which falls short never reads as enough."""
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def overfitting_probability(returns: Array, blocks: int = 16) -> float:
    """How often the best of `returns[trial]` on half of the blocks is in the worse half on the others.

    Combinatorially symmetric cross-validation (Bailey et al., 2015). A tie with the median counts half.
    """
    pieces = np.array_split(returns, blocks, axis=1)
    moments = np.array([[piece.mean(1), np.square(piece).mean(1)] for piece in pieces]).transpose(1, 0, 2)
    halves = np.array(list(combinations(range(blocks), blocks // 2)))
    chosen = np.zeros((len(halves), blocks))
    np.put_along_axis(chosen, halves, 2 / blocks, axis=1)
    inside, outside = _sharpe(*(chosen @ moments)), _sharpe(*((2 / blocks - chosen) @ moments))
    winner = np.take_along_axis(outside, inside.argmax(1)[:, None], axis=1)
    lead = np.sign(winner - outside).sum(1)
    return float(np.mean((1 - np.sign(lead)) / 2))
