"""The deflated Sharpe ratio, which the verdict and the promotion gate share. Every ratio here is per bar."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from barsmith.core.arrays import Array
from barsmith.core.config import Config

CONFIDENCE = 0.95
"""One-sided, so the interval that agrees with it holds 90%."""
FEWEST_BETS = 30
NORMAL = NormalDist()


def sharpe(returns: Array) -> Any:
    """Along the last axis; 0 where nothing varies."""
    return sharpe_of_means(returns.mean(-1), np.square(returns).mean(-1))


def sharpe_of_means(mean: Array, mean_square: Array) -> Array:
    variance = mean_square - mean**2
    varies = variance > 1e-12 * mean_square
    return np.where(varies, mean / np.sqrt(np.where(varies, variance, 1)), 0.0)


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

        The trials are assumed to be independent. Their observed variance is not used: with few trials it
        is noise, and with many it mostly measures their costs.
        """
        return self.chance_above(no_skill + expected_best(trials) / math.sqrt(self.bars))


class Evidence(Config):
    """What is needed to deflate a result again after more trials."""

    moments: Moments
    no_skill: float
    """The Sharpe ratio to beat: 0, or more where random traders profit from the market's drift."""

    def confidence(self, trials: int) -> float:
        return self.moments.deflated(trials, self.no_skill)
