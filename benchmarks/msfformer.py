"""MSFformer's speed: a step of the forecaster against dense masked attention, and serving on a GPU.

python -m benchmarks.msfformer --device cuda --check
"""

import sys
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from barsmith import open_market, simulated_bars
from barsmith.export.parity import BATCHES, disagreement, run_torch, sample_inputs
from barsmith.learn import Fitted, Population, Session, Stage
from barsmith.learn.recipe import Recipe
from barsmith.learn.torch_setup import pick_device, training_on
from barsmith.learn.train_step import TrainStep
from barsmith.policy import Policy
from barsmith.policy.policy import AccountHalf, MarketHalf
from barsmith.registry.model import Model
from barsmith_msfformer.fitting import Forecasting
from barsmith_msfformer.forecaster import Forecaster
from benchmarks.eager import eager_loop
from benchmarks.harness import Row, conclude, interleave, options
from benchmarks.training import rate

WINDOWS = 256
ONE_LARGE_NETWORK = {"validation_folds": 1, "encoder.width": 32, "encoder.layers": 2, "min_evidence": -100}


class DenseAttention(nn.Module):
    """The usual way, on the same weights: torch's fused attention over all nodes, under a mask."""

    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.layers, links = forecaster.attention.layers, forecaster.pyramid.links
        mask = torch.tensor([[other in own for other in range(len(links))] for own in links])
        self.register_buffer("mask", mask)
        self.register_buffer("read", torch.tensor(forecaster.read))

    def forward(self, nodes: Tensor) -> Tensor:
        nodes = nodes.transpose(0, 1).contiguous()
        for layer in self.layers:
            normed = layer.norm(nodes)
            parts = (
                project(normed).unflatten(2, (layer.heads, -1)).transpose(1, 2)
                for project in (layer.query, layer.key, layer.value)
            )
            attended = nn.functional.scaled_dot_product_attention(*parts, attn_mask=self.mask)
            nodes = nodes + layer.merge(attended.transpose(1, 2).flatten(2))
            nodes = nodes + layer.feed_forward(nodes)
        return nodes.index_select(1, self.read).transpose(0, 1)


def dense(member: Forecasting) -> Forecasting:
    for forecaster in (member.live, member.averaged):
        forecaster.attention = DenseAttention(forecaster)
    return member


def step_rows(stage: Stage[Forecasting], device: torch.device, rounds: int) -> list[Row]:
    """The second row sets the shared loop's part of the gain apart from the attention's."""
    loops = {
        "ours": TrainStep(Population([stage.member(0)], device), stage.data.sample, 0),
        "eager": eager_loop(dense(stage.member(0)), stage, device),
        "shared": TrainStep(Population([dense(stage.member(0))], device), stage.data.sample, 0),
    }
    on_gpu = device.type == "cuda"
    steps = 100 if on_gpu else 5
    contenders = {name: partial(rate, loop, count(), steps, device.type) for name, loop in loops.items()}
    interleave(contenders, 1)
    rates, name = interleave(contenders, rounds), "Forecaster's step, against a dense mask"
    return [
        Row(f"{name} in eager torch", "updates/s", rates["ours"], rates["eager"], 3 if on_gpu else None),
        Row(f"{name} in the shared loop", "updates/s", rates["ours"], rates["shared"], None),
    ]


def check_parity(session: Session, policy: Policy, model: Model, device: str) -> None:
    halves = (
        MarketHalf(policy, session.data.sizing).cpu().eval(),
        AccountHalf(policy, session.data.sizing).cpu().eval(),
    )
    run, largest = Model(model.content, device=device).run, 0.0
    for windows, accounts in (*BATCHES, (WINDOWS, WINDOWS)):
        inputs = sample_inputs(session.data.market, session.data.window, windows, accounts)
        expected, found = run_torch(*halves, inputs), run(inputs)
        if differing := disagreement(expected, found):
            sys.exit(f"On the {device} provider, the artifact differs from torch in {differing}.")
        largest = max(
            largest, abs(expected.extras - found.extras)[:, 1:].max() / session.data.market.symbol.point
        )
    print(f"The artifact matches torch on the {device} provider; forecasts within {largest:.2g} points.")


def serving_rows(session: Session, model: Model, rounds: int) -> list[Row]:
    """With the copies to and from the GPU. The server's runner cuts a batch that is over its largest size."""
    from barsmith_server.cuda import on_cuda
    from barsmith_server.runner import LARGEST, Runner

    inputs = sample_inputs(session.data.market, session.data.window, WINDOWS, WINDOWS)
    kind, whole = on_cuda(model, [inputs])
    runs = {"cpu": Runner(model, "cpu"), "runner": Runner(model, "cuda"), "whole": whole}
    times = interleave(
        {name: partial(_milliseconds, partial(run, inputs)) for name, run in runs.items()}, rounds
    )
    ways = {
        "runner": (f"as served, {LARGEST.windows} at most in a call", 10),
        "whole": (f"in one {kind}", None),
    }
    return [
        Row(f"{WINDOWS} windows {way}, against one CPU thread", "ms", times[name], times["cpu"], target, True)
        for name, (way, target) in ways.items()
    ]


def _milliseconds(run: Callable[[], Any]) -> float:
    return timeit.timeit(run, number=20) / 20 * 1000


class TimingSession(Session):
    rows: list[Row]
    rounds: int

    def fit(self, stage: Stage[Any]) -> Fitted[Any]:
        if stage.name == "forecaster":
            self.rows = step_rows(stage, self.device, self.rounds)
        return super().fit(replace(stage, steps=50))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    device, recipe = pick_device(arguments.device), Recipe.resolve("msfformer", ONE_LARGE_NETWORK)
    session = TimingSession(recipe, open_market(simulated_bars(4000)), device)
    session.rounds = arguments.rounds
    with training_on(device):
        policy = recipe.trainer.build().train(session)
    model = session.export(policy)
    print(f"{len(session.results().report['policy']['chosen'])} members are combined.")
    try:
        check_parity(session, policy, model, "cpu")
        if device.type == "cuda":
            print(torch.cuda.get_device_name())
            check_parity(session, policy, model, "cuda")
            session.rows += serving_rows(session, model, arguments.rounds)
    finally:
        conclude(session.rows, arguments.check)


if __name__ == "__main__":
    main()
