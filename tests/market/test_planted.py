import hashlib
from functools import cache

import numpy as np
import pytest
import torch

import barsmith
from barsmith.policy import Policy
from barsmith.testing import KINDS, WEAK, capture, planted_market

market_of = cache(planted_market)


class Session(Policy):
    """Knows the `session` signal, and follows it (1), fades it (-1) or stays flat (0)."""

    def __init__(self, side):
        super().__init__()
        self.side = side

    def encode(self, bars):
        hour = (bars.times[:, -1] // 3600 + 1) % 24
        return self.side * torch.where((hour >= 5) & (hour < 17), 0.5, -0.5)


def backtested(market, side, **period):
    model = barsmith.publish(Session(side), market.training, name="rule", window=64)
    return barsmith.backtest(model, market.period(**period) if period else market.test)


def log_returns(market):
    return np.log(market.bars["close"] / market.bars["open"]).to_numpy()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("noise", "drift", "momentum")])
def test_the_strength_is_the_correlation_with_the_next_return(kind):
    market = market_of(kind, 0.1, years=2)
    assert np.corrcoef(market.signals, log_returns(market))[0, 1] == pytest.approx(0.1, abs=0.02)


def test_a_signal_sees_the_closed_bars_and_nothing_later():
    seen = []

    def signal(past):
        seen.append((past.returns[-1], past.volumes[-1], past.hour))
        return np.sign(past.returns[-1])

    market = planted_market(signal, 0.2, years=1)
    returns, volumes, hours = np.array(seen).T
    assert np.corrcoef(returns, log_returns(market)[255:-1])[0, 1] > 0.95
    assert np.array_equal(volumes, market.bars["volume"][255:-1])
    assert np.array_equal(hours, market.bars.index.hour[256:])
    assert np.array_equal(market.signals[256:], np.sign(returns))


@pytest.mark.parametrize("kind", WEAK)
def test_the_weak_kinds_have_a_sharpe_ratio_of_about_two(kind):
    ratios = [planted_market(kind, WEAK[kind], seed=seed).reference_sharpe for seed in range(4)]
    assert 1.4 < np.mean(ratios) < 3.3


def test_noise_has_volatility_regimes_and_no_edge():
    market = market_of("noise", 0)
    returns = log_returns(market)
    assert abs(np.corrcoef(returns[1:], returns[:-1])[0, 1]) < 0.015
    assert np.corrcoef(abs(returns[1:]), abs(returns[:-1]))[0, 1] > 0.05
    assert market.reference_sharpe == 0
    assert (market.training.bars.times[-1] + 3600, len(market.test)) == (1546300800, 25056)  # 2019-01-01


@pytest.mark.parametrize("strength", [0.03, 0.2, 0.9, -0.2])
def test_drift_stays_at_prices_that_can_be_eurusd(strength, tmp_path):
    market = planted_market("drift", strength)
    market.bars.to_csv(tmp_path / "EURUSD.csv")
    assert not barsmith.open_market(tmp_path / "EURUSD.csv").doubts
    returns = log_returns(market)
    expected = strength / np.sqrt(1 - strength**2)
    assert returns.mean() / returns.std() == pytest.approx(expected, rel=0.2, abs=0.012)


def test_capture_is_near_one_for_a_rule_that_knows_the_edge_and_adds_up_over_markets():
    strong, weak = market_of("session", 0.3, years=1), market_of("session", 0.1, seed=1, years=1)
    known, flat = backtested(strong, 1), backtested(weak, 0)
    assert strong.capture(known) == pytest.approx(1, abs=0.15)
    assert weak.capture(flat) == 0
    share = strong.reference_sharpe / (strong.reference_sharpe + weak.reference_sharpe)
    assert capture([strong, weak], [known, flat]) == pytest.approx(share * strong.capture(known))

    with pytest.raises(barsmith.InputError, match="all the test years"):
        strong.capture(backtested(strong, 1, start="2019-12-01"))
    with pytest.raises(barsmith.InputError, match="no edge to capture"):
        market_of("noise", 0, years=1).capture(flat)


@pytest.mark.parametrize(
    ("kind", "strength", "years", "message"),
    [
        ("trend", 0.1, 1, "choose from noise"),
        ("session", 2, 1, "from -1 to 1"),
        ("session", 0.1, 0, "1 to 40 years"),
        ("momentum", 0.2, 1, "lower the strength"),
        (lambda past: np.nan, 0.1, 1, "nan at bar 256"),
    ],
)
def test_bad_arguments_are_refused(kind, strength, years, message):
    with pytest.raises(barsmith.InputError, match=message):
        planted_market(kind, strength, years=years)


def test_simulated_bars_are_those_of_the_first_release():
    text = barsmith.simulated_bars().to_csv(lineterminator="\n")
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "c06dd7f111587760"
