import json

import numpy as np
import pytest

import barsmith
from barsmith.sim import Dataset, Simulator
from barsmith.sim.dataset import ACTION_COLUMNS

SOURCE = """
import numpy as np
import barsmith
from barsmith.sim import Source

class Buyer(Source):
    def act(self, env, rng):
        return np.tile([SIZE, 1, 1, -1, 1, 1], (len(env.rows), 1))

@barsmith.hookimpl
def register_sources(register):
    register("NAME", Buyer)
"""


def test_the_seed_decides_the_dataset(bars, tmp_path):
    def digest(seed):
        settings = {"episodes": 3, "length": 20}
        return barsmith.collect(
            "random", bars[:400], out=tmp_path / "d.parquet", settings=settings, seed=seed
        ).digest

    assert digest(1) == digest(1) != digest(2)


def test_random_policies_cover_the_bars_and_both_sides(dataset_file, bars):
    dataset = Dataset.read(dataset_file)
    market = barsmith.open_market(bars[:1500]).warmed_up(256)
    decisions = np.unique(Simulator(market).next_decision(market.range))
    assert np.isin(market.bars.utc[decisions], dataset.utc).mean() > 0.99
    shares = dataset.summary()["position_percent"]
    assert min(shares["long"], shares["short"]) > 35


def test_the_articles_scale_takes_under_300_mb(dataset_file):
    assert dataset_file.stat().st_size / len(Dataset.read(dataset_file)) * 500 * 3591 < 300e6


def test_a_model_without_noise_trades_as_in_its_backtest(rule, bars, tmp_path):
    settings = {"model": "rule", "noise": 0, "episodes": 1}
    dataset = barsmith.collect("model", bars[1000:1600], out=tmp_path / "d.parquet", settings=settings)
    equity = dataset.column("equity")
    traded = barsmith.backtest(rule, bars[1000:1600], deposit=equity[0]).bars
    market = barsmith.open_market(bars[1000:1600]).warmed_up(256)
    held = traded["position"].to_numpy()[dataset.locate(market, rule.card.sizing)[1:] - market.first - 1]
    assert held.std() > 0.1
    np.testing.assert_allclose(
        (dataset.column("buy_lots") - dataset.column("sell_lots"))[1:], held, atol=0.011
    )
    assert set(rule.card.seen) < set(dataset.header.seen)


def test_noise_has_the_deviation_asked_for(rule, cli, bars_file, tmp_path):
    out = tmp_path / "d.parquet"
    words = [
        "--model",
        "rule",
        "--episodes",
        600,
        "--set",
        "length=2",
        "--set",
        "noise=0.05",
        "--to",
        "2020-01-21",
    ]
    result = cli(
        "collect", "model", "--bars", bars_file, "--timezone", "NY+7", "--out", out, *words, "--json"
    )
    assert json.loads(result.stdout)["episodes"] == 600
    dataset = Dataset.read(out)
    actions = dataset.columns(ACTION_COLUMNS)[dataset.transitions]
    assert (actions[:, 0] + actions[:, 3]).std() == pytest.approx(0.05 * 2**0.5, rel=0.15)


@pytest.mark.parametrize(("name", "size"), [("buyer", "1"), ("broken", "np.nan")])
def test_a_plugin_can_be_a_source(cli, bars_file, tmp_path, name, size):
    plugin, out = tmp_path / f"{name}.py", tmp_path / "d.parquet"
    plugin.write_text(SOURCE.replace("NAME", name).replace("SIZE", size))
    market = ["--bars", bars_file, "--timezone", "NY+7", "--to", "2020-01-23"]
    result = cli("collect", name, *market, "--out", out, "--plugin", plugin)
    if name == "buyer":
        assert "0% short" in result.stdout and Dataset.read(out).column("buy_lots").any()
    else:
        assert "finite numbers" in result.stderr and not out.exists()


def test_a_file_of_another_kind_is_never_replaced(bars, tmp_path):
    out = tmp_path / "EURUSD.parquet"
    bars.to_parquet(out)
    before = out.read_bytes()
    with pytest.raises(barsmith.InputError, match="is not a dataset"):
        barsmith.collect("random", bars, out=out)
    assert out.read_bytes() == before


def test_too_much_is_refused_before_it_starts(bars, tmp_path):
    with pytest.raises(barsmith.InputError, match="past the limit"):
        barsmith.collect("random", bars, out=tmp_path / "d.parquet", settings={"episodes": 100_000})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["history"], "needs --history"), (["random", "--history", "a.csv"], "takes no --history")],
)
def test_a_source_names_the_options_that_it_needs_and_refuses(cli, arguments, cause):
    assert cause in cli("collect", *arguments, "--bars", "EURUSD.csv", "--out", "a.parquet").stderr
