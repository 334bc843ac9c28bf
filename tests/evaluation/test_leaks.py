import numpy as np
import pytest
import torch

from barsmith import backtest, publish, simulated_bars
from barsmith.policy import Policy
from tests.registry.users import promotable


class Table(Policy):
    """Looks the next bar's direction up by the time of the last."""

    def __init__(self, bars, clamped):
        super().__init__()
        hours = bars.index.to_numpy("datetime64[h]").astype(np.int64)
        self.first, self.clamped, self.moves = int(hours[0]), clamped, torch.zeros(np.ptp(hours) + 1)
        self.moves[hours[:-1] - self.first] = torch.tensor(np.sign(bars["close"] - bars["open"]).to_numpy())[
            1:
        ].float()

    def encode(self, bars):
        row = bars.times[:, -1] // 3600 - self.first
        return self.moves[row.clamp(0, len(self.moves) - 1) if self.clamped else row]


@pytest.mark.parametrize("clamped", [False, True])
def test_a_table_of_later_prices_earns_no_edge(clamped):
    bars = simulated_bars(2000, strength=0)
    model = publish(Table(bars, clamped), bars[:1000], name="table")
    result = backtest(model, bars, start=bars.index[1000])
    assert result.figures["sharpe"] > 15 and result.reason.startswith("A leak of later prices is the likely")
    assert result.verdict == "unproven" and "memorised" in result.reason
    assert not promotable(model.version)


def test_only_an_unreal_result_is_called_a_leak(rule, bars, unseen):
    strong = backtest(rule, bars, **unseen)
    assert strong.verdict == "edge" and strong.reason.startswith("A leak")
    real = backtest(rule, simulated_bars(9000, strength=0.025, seed=2), start=unseen["start"], spread=0)
    assert real.verdict == "edge" and "leak" not in real.reason
