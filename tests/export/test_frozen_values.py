"""No example or parity window takes the rare branches here, so comparing outputs cannot find them."""

import inspect
import math
import re

import numpy as np
import pytest
import torch
from torch import nn

import barsmith
from barsmith import Registry, TrainingError
from barsmith.learn.catalog import Part, catalog
from barsmith.policy import Feature, Policy

RARE = 1e6


def shrink(x):
    while x.abs().max() > RARE:  # here
        x = x / 2
    return x


def written_in_place(x):
    copy = torch.zeros(3)
    copy[1] = x.max()
    return x * 0 if copy.sum() > RARE else x  # here


scripted = torch.jit.CompilationUnit("def largest(x):\n    return x.max()\n").largest


READS = {
    "if": lambda x: x * 0 if x.max() > RARE else x,
    "while": shrink,
    "any": lambda x: x * 0 if (x > RARE).any() else x,
    "and": lambda x: x * (x.max() < RARE and 1),
    "item": lambda x: x * min(RARE - x.max().item(), 1.0),
    "float": lambda x: x * min(RARE - float(x.max()), 1.0),
    "int": lambda x: x * min(RARE - int(x.max()), 1.0),
    "index": lambda x: x * [1, 0][(x.max() > RARE).long()],
    "math": lambda x: x if math.isfinite(x.max()) else x * 0,
    "tolist": lambda x: x * int(max(x[:, -2].tolist()) < RARE),
    "numpy": lambda x: x * int(x.numpy().max() < RARE),
    "asarray": lambda x: x * int(np.asarray(x).max() < RARE),
    "max": lambda x: x * max(x.max() / RARE, torch.tensor(1.0)),
    "min": lambda x: x * min(RARE - x.max(), 1),
    "in": lambda x: x * 0 if RARE in x else x,
    "equal": lambda x: x if torch.equal(x, x.clamp(max=RARE)) else x * 0,
    "data": lambda x: x * 0 if x.data.max() > RARE else x,
    "new tensor": lambda x: x * torch.tensor([x.max() < RARE]).float(),
    "count": lambda x: x * 0 if len(x[x > RARE]) else x,
    "shape of a selection": lambda x: x * 0 if (x > RARE).nonzero().shape[0] > 0 else x,
    "in place": written_in_place,
    "scripted": lambda x: x * 0 if scripted(x) > RARE else x,
}


def place_of(function):
    lines, first = inspect.getsourcelines(function)
    line = first + next((k for k, text in enumerate(lines) if "# here" in text), 0)
    return re.escape(f"{__file__}, line {line}, reads a tensor's value")


class Through(Policy):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def encode(self, bars):
        return self.function(bars.close[:, -8:])[:, -2].tanh()


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_value_read_in_python_is_refused_every_time(bars, read):
    for _ in range(2):
        with pytest.raises(TrainingError, match=place_of(read)):
            barsmith.publish(Through(read), bars[:400], name="bad")
    assert Registry().names() == []


def test_in_the_account_half(bars):
    class Acting(Through):
        def act(self, market, account):
            return super().act(shrink(account), account)

    with pytest.raises(TrainingError, match=place_of(shrink)):
        barsmith.publish(Acting(torch.tanh), bars[:400], name="bad")


class Shrunk(Feature):
    def forward(self, bars):
        return shrink(bars.close)


class ShrinkingEncoder(nn.Linear):
    def __init__(self, config, layout):
        super().__init__(layout.width, 4)

    def forward(self, observation):
        return super().forward(shrink(observation))


@pytest.mark.parametrize(
    ("kind", "part", "options"),
    [
        ("feature", Shrunk, {"settings": {"features": "mine"}}),
        ("encoder", ShrinkingEncoder, {"encoder": "mine"}),
    ],
)
def test_in_a_part_before_any_training(bars, monkeypatch, home, kind, part, options):
    monkeypatch.setitem(catalog()._parts[kind], "mine", Part(kind, "mine", "barsmith", part, None, ""))
    with pytest.raises(TrainingError, match=place_of(shrink)):
        barsmith.train("td3", bars[:900], name="bad", steps=2, progress=False, **options)
    assert not list(home.rglob("*.safetensors"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_in_an_adapter_on_the_networks_answer(bars, tmp_path):
    class Shrinking(barsmith.Adapter):
        def encode(self, bars):
            return shrink(self.network(bars.close[:, -4:]))[:, 0]

    torch.onnx.export(nn.Linear(4, 1), torch.ones(1, 4), tmp_path / "net.onnx", dynamo=False)
    with pytest.raises(TrainingError, match=place_of(shrink)):
        barsmith.import_model(tmp_path / "net.onnx", Shrinking, bars[:400], name="bad")


class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.plain = nn.Parameter(torch.tensor(2.0)), torch.tensor([1.0, 3.0])

    def forward(self, x):
        return x * self.gain.item() * self.plain.tolist()[1] if self.gain > 0 else x


class Sequence(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        steps = x.reshape(-1, 2, 4)
        attends = isinstance(self.layer, nn.MultiheadAttention)
        return self.layer(*[steps] * (3 if attends else 1))[0].flatten(1)


HARMLESS = {
    "shape": lambda x: x if x.shape[1] > 3 else -x,
    "size as a number": lambda x: x / math.sqrt(x.size(-1)) * int(x.shape[1]) / max(x.shape[1], 2),
    "len": lambda x: x / len(x[0]) if len(x) else x,
    "columns": lambda x: torch.stack([x[:, k] for k in range(x.shape[1])], dim=1),
    "constant": lambda x: torch.as_tensor(x) * torch.tensor([2.0]) * x.new_tensor([0.5]),
    "print": lambda x: print(x, f"{x.max():.1f}") or x,
    "where": lambda x: torch.where(x > 1, x * 0, x),
    "weights": Weighted(),
    "distribution": lambda x: torch.distributions.Normal(x, x.exp(), validate_args=True).mean,
    "norms": nn.Sequential(nn.BatchNorm1d(8), nn.LayerNorm(8), nn.GroupNorm(2, 8)),
    "lstm": Sequence(nn.LSTM(4, 4, batch_first=True)),
    "attention": Sequence(nn.MultiheadAttention(4, 2, batch_first=True)),
}


@pytest.mark.parametrize("function", HARMLESS.values(), ids=HARMLESS)
def test_sizes_weights_and_torchs_own_checks_still_export(bars, function):
    model = barsmith.publish(Through(function), bars[:400], name="good")
    assert barsmith.backtest(model, bars[:400]).bars["wanted_lots"].nunique() > 50
