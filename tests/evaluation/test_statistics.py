import numpy as np
import pytest

from barsmith.evaluation import statistics
from barsmith.registry.deflated_sharpe import Moments, expected_best, sharpe


def test_the_deflated_sharpe_ratio_gives_the_papers_example():
    assert expected_best(10) == pytest.approx(1.5746, abs=1e-4)
    threshold = expected_best(100) * np.sqrt(0.5 / 250)
    moments = Moments(bars=1250, sharpe=2.5 / np.sqrt(250), skew=-3, kurtosis=10)
    assert threshold == pytest.approx(0.1132, abs=1e-4)
    assert moments.chance_above(threshold) == pytest.approx(0.9004, abs=1e-4)


def test_moments_use_raw_kurtosis():
    moments = Moments.of(np.random.default_rng(0).exponential(size=400_000))
    assert (moments.sharpe, moments.skew, moments.kurtosis) == pytest.approx((1, 2, 9), rel=0.05)


@pytest.mark.parametrize("trials", [1, 20])
def test_the_best_of_noise_passes_at_most_one_time_in_twenty(trials):
    rng, passed = np.random.default_rng(1), 0
    for _ in range(1000):
        returns = rng.standard_t(5, size=(trials, 400))
        passed += Moments.of(returns[sharpe(returns).argmax()]).deflated(trials) >= statistics.CONFIDENCE
    assert passed <= 70 and (trials > 1 or passed >= 30)


def test_the_interval_agrees_with_archs_on_dependent_returns():
    bootstrap = pytest.importorskip("arch.bootstrap")
    returns = 0.1 + np.convolve(np.random.default_rng(2).normal(size=1003), np.ones(4) / 2, "valid")
    theirs = bootstrap.CircularBlockBootstrap(statistics.block_length(1000), returns, seed=0).conf_int(
        lambda sample: sample.mean() / sample.std(), 2000, method="percentile", size=0.9
    )[:, 0]
    low, high = statistics.sharpe_interval(returns)
    assert (low, high) == pytest.approx(theirs, abs=0.06 * (high - low))
    assert high - low > 1.5 * 2 * 1.645 / np.sqrt(1000), "it must be wider than for independent bars"


def test_overfitting_is_even_odds_on_noise_and_nil_with_a_real_winner():
    noise = np.random.default_rng(3).normal(size=(20, 8, 800))
    assert np.mean([statistics.overfitting_probability(trials, 8) for trials in noise]) == pytest.approx(
        0.5, abs=0.12
    )
    assert statistics.overfitting_probability(noise[0] + 0.4 * np.eye(8, 1)) == 0
    assert statistics.overfitting_probability(noise[0] - noise[0].mean(1, keepdims=True)) > 0.99
