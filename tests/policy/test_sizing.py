import numpy as np
import pytest
import torch

import barsmith
from barsmith.export.parity import sample_inputs
from barsmith.policy import Sizing, SizingConfig, action_for
from barsmith.signature import flat_account

EURUSD = [1e-5, 1.0, 0.01, 500, 0.01, 0]


def size(action, *, atr=0.001, equity=10_000, limits=EURUSD, held=0.0, **settings):
    account = flat_account(equity)
    account[1] = held
    rows = (torch.tensor(np.array([row], float)) for row in ([1.1, atr], account, limits))
    orders, wanted = Sizing(SizingConfig(**settings))(torch.as_tensor(action).float().reshape(1, 6), *rows)
    return orders[0].numpy().round(8).tolist(), wanted.item()


def full(position=1.0, stop=-1.0):
    return action_for(torch.tensor([position]), -1, stop)


def test_a_full_position_loses_one_percent_at_its_stop():
    assert size(full())[0] == [0.5, 0.003, 0.002, 0, 0, 0]
    assert size(full(-1, stop=1))[0] == [0, 0, 0, 0.16, 0.003, 0.006]  # rounded down from 0.1667


def test_it_stays_flat_when_the_smallest_lot_risks_too_much():
    assert size(full(), equity=100) == ([0] * 6, pytest.approx(0.005))


def test_it_stays_flat_when_the_market_has_not_moved():
    assert size(full(), atr=0)[0] == [0] * 6


def test_a_stop_pushed_out_by_the_broker_buys_fewer_lots():
    assert size(full(), limits=[*EURUSD[:5], 399])[0][:3] == [0.25, 0.004, 0.004]


def test_small_changes_are_not_traded_but_the_risk_limit_holds():
    assert size(full(0.5), held=0.27)[0][0] == 0.27
    assert size(full(0.5), held=0.3)[0][0] == 0.25
    assert size(full(1.0), held=0.51)[0][0] == 0.5


def test_the_articles_absolute_lots_and_points():
    assert size([0, 0, -0.5, -1, 0, 0], mode="absolute")[0] == [0.5, 0.005, 0.0025, 0, 0, 0]
    assert size([0, 0, 0, -0.5, 0, 0], mode="absolute", both_sides=True)[0][::3] == [0.5, 0.25]


def test_members_combine_by_signed_exposure_with_the_winning_sides_stops():
    sizing = Sizing(SizingConfig())
    actions = torch.stack([full(1, -1), full(1, 1), full(-0.5, 0)])
    combined = sizing.combine(actions)
    assert sizing.exposure(combined).item() == pytest.approx(sizing.exposure(actions).mean().item(), abs=1e-5)
    assert combined[0, 2].item() == pytest.approx(-0.5, abs=1e-4)  # weighted 1 to 1/3; the seller has no say
    assert sizing.exposure(sizing.combine(torch.stack([full(1), full(-1)]))).item() == 0


@pytest.mark.parametrize("seed", range(5))
def test_no_action_risks_more_than_allowed(seed):
    rng, count = np.random.default_rng(seed), 2000
    point = 10.0 ** -rng.integers(1, 6, count)
    scale = np.column_stack([point * 1e5, point * rng.uniform(0, 3000, count)])
    accounts = np.zeros((count, 11))
    accounts[:, 0], accounts[:, 1] = 10 ** rng.uniform(1, 7, count), rng.integers(0, 60, count) / 100
    limits = np.column_stack(
        [
            point,
            rng.uniform(0.01, 10, count),
            *np.tile([[0.01], [50], [0.01]], count),
            rng.integers(0, 500, count),
        ]
    )
    action = torch.from_numpy(rng.uniform(-1.2, 1.2, (count, 6))).float()
    orders = Sizing(SizingConfig())(action, *map(torch.from_numpy, (scale, accounts, limits)))[0].numpy()
    at_stop = (orders[:, 0] * orders[:, 2] + orders[:, 3] * orders[:, 5]) / point * limits[:, 1]
    assert (at_stop > 0).mean() > 0.2
    assert (at_stop <= 0.01 * accounts[:, 0] * (1 + 1e-5)).all()
    assert (orders[:, ::3] <= 50).all() and (orders >= 0).all()


def test_features_are_the_same_at_any_price_and_volume(bars):
    gold = bars.copy()
    gold[["open", "high", "low", "close"]] *= 1000
    gold["volume"] *= 7
    ours, theirs = barsmith.features(bars[:400]), barsmith.features(gold[:400], symbol="XAUUSD")
    assert ours.shape == (144, 188)
    assert np.allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    assert (
        not barsmith.features(bars[:400].assign(volume=0.0))
        .filter(like="volume")
        .abs()
        .gt(1e-5)
        .any(axis=None)
    )


def test_one_model_fits_any_account(rule, bars):
    inputs = sample_inputs(rule.open_market(bars), 256, 8, 32)
    larger = inputs.accounts * [10, *[10, 10, 10, 1, 1] * 2]
    assert rule.run(inputs._replace(accounts=larger)).extras == pytest.approx(
        10 * rule.run(inputs).extras, rel=1e-4
    )


@pytest.mark.parametrize("settings", [{}, {"both_sides": True}, {"mode": "absolute"}])
def test_the_holding_action_keeps_what_is_held(settings):
    sizing, account = Sizing(SizingConfig(**settings)), torch.zeros(3, 10)
    account[0, 0], account[1, 5] = 0.3, 0.1
    torch.testing.assert_close(sizing.exposures(sizing.holding(account)), account[:, ::5])
