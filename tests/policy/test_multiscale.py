"""The default features, against the same formulas in pandas."""

import numpy as np
import pandas as pd
import pytest

import barsmith
from barsmith.learn.recipe import Recipe


@pytest.fixture(scope="module")
def before(bars):
    """What is known as each bar opens, and the ATR then."""
    known = bars[:900].shift()
    ranges = np.maximum(known.high, known.close.shift()) - np.minimum(known.low, known.close.shift())
    return known, ranges.rolling(48).mean()


def computed(bars, name, **settings):
    return barsmith.features(bars[:900], {"features": name} | settings)


def assert_same(found, expected):
    np.testing.assert_allclose(found, pd.concat(expected, axis=1).loc[found.index], atol=2e-3)


def test_moves_trends_and_channels(bars, before):
    known, atr = before
    close = known.close
    assert_same(computed(bars, "change", history=2), [close.diff().shift() / atr, close.diff() / atr])
    assert_same(
        computed(bars, "momentum"), [close.diff(span) / atr for span in (2, 4, 8, 16, 32, 64, 128, 250)]
    )
    assert_same(
        computed(bars, "trend").iloc[:, :3], [(close - close.ewm(span=n).mean()) / atr for n in (6, 18, 54)]
    )
    edges = [(known.low.rolling(span).min(), known.high.rolling(span).max()) for span in (1, 6, 24, 120)]
    assert_same(computed(bars, "channel"), [(close - low) / (high - low) for low, high in edges])


def test_activity(bars, before):
    known, atr = before
    ranges = [(known.high - known.low).rolling(span).mean() / atr for span in (1, 12)]
    volumes = [known.volume.rolling(span).mean() / known.volume.rolling(256).mean() for span in (1, 12)]
    assert_same(computed(bars, "activity"), [np.log(each) for each in ranges + volumes])


def test_streaks(bars, before):
    side = np.sign(before[0].close.diff())
    length = side.groupby((side != side.shift()).cumsum()).cumcount() + 1
    assert_same(computed(bars, "streak"), [side * length.clip(upper=8)])


def test_hours_and_the_calendar(bars):
    hours, calendar = computed(bars, "hour"), computed(bars, "calendar", history=2)
    last = bars.index[bars.index.get_indexer(hours.index) - 1]
    assert (hours.sum(axis=1) == 1).all() and (hours.to_numpy().argmax(1) == last.hour).all()
    last = bars.index[bars.index.get_indexer(calendar.index) - 1]
    assert ([last.hour, (last.day_of_week + 1) % 7, last.month] == calendar.to_numpy()[:, 3:].T).all()


def test_a_span_is_cut_to_a_short_window(bars, before):
    found = computed(bars, "momentum", window=64, **{"feature.momentum.bars": 500})
    assert_same(found, [before[0].close.diff(63) / before[1]])


def test_settings_for_a_feature_add_it_to_the_default_ones():
    assert Recipe.resolve("td3", {"feature.rsi.period": 7}).features["rsi"].config.period == 7


def test_imported_networks_keep_the_articles_features(bars):
    assert barsmith.features(bars[:300]).shape[1] == 188
