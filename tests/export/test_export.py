import onnx
import pytest
import torch

import barsmith
from barsmith import Registry, TrainingError
from barsmith.export.parity import sample_inputs
from barsmith.policy import Policy
from barsmith.signature import Inputs, Outputs


def test_the_file_is_standard_and_has_the_documented_signature(rule):
    model = onnx.load_from_string(rule.content)
    assert (model.ir_version, [(each.domain, each.version) for each in model.opset_import]) == (8, [("", 17)])
    assert tuple(each.name for each in model.graph.input) == Inputs._fields
    assert tuple(each.name for each in model.graph.output) == Outputs._fields
    assert [path.name for path in sorted(rule.version.folder.iterdir())] == ["manifest.json", "model.onnx"]


def test_the_halves_equal_the_whole(rule, bars):
    market = rule.open_market(bars).warmed_up(256)
    inputs = sample_inputs(market, 256, 4, 9)
    before = market.bars.times.searchsorted(inputs.times[:, -1]) + 1
    split = rule.act(rule.encode(market.bars, before), *inputs[2:])
    assert all((a == b).all() for a, b in zip(split, rule.run(inputs), strict=True))


def test_an_exported_file_backtests_without_the_registry(rule, bars, cli, tmp_path):
    assert cli("export", "rule", "--out", file := tmp_path / "out" / "rule.onnx").exit_code == 0
    assert barsmith.backtest(file, bars[:600]).deals.equals(barsmith.backtest("rule@1", bars[:600]).deals)


def test_changing_later_bars_changes_no_earlier_decision(rule, bars):
    other = bars[:900].copy()
    other.iloc[700:] = barsmith.simulated_bars(900, seed=9).iloc[700:]
    other.loc[other.index[700], "open"] = bars["open"].iloc[700]  # the tick at which it decides
    ours, theirs = (barsmith.backtest(rule, each).bars.iloc[:, :6] for each in (bars[:900], other))
    assert ours[: bars.index[700]].equals(theirs[: bars.index[700]])
    assert not ours.loc[bars.index[701]].equals(theirs.loc[bars.index[701]])


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        (lambda bars: torch.rand_like(bars.close[:, :1]), "differs from torch"),
        (lambda bars: bars.close[:, -2].reshape(3), "fails on real bars"),
        (lambda bars: bars.close[:, -2] * (1 if len(bars.close) == 3 else -1), "differs from torch"),
        (lambda bars: torch.fft.rfft(bars.close).real, "cannot be exported.*fft"),
        (lambda bars: bars.close[:, -2] - bars.close[:, -2].mean(), "mixes the rows"),
        (lambda bars: bars.close[:, -2].roll(-1, 0), "mixes the rows"),
        (lambda bars: bars.close[:, -2] * torch.nan, "NaN"),
    ],
)
def test_nothing_is_published_unless_onnx_matches_torch(bars, encode, message):
    policy = Policy()
    policy.encode = encode
    with pytest.raises(TrainingError, match=message):
        barsmith.publish(policy, bars[:400], name="bad")
    assert Registry().names() == []
