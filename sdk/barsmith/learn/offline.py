"""Experience from a dataset and nothing else."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from barsmith.core.errors import InputError, TrainingError
from barsmith.learn.experience import Transitions
from barsmith.learn.seeds import derive
from barsmith.market.clocks import iso
from barsmith.runtime.card import Period
from barsmith.signature import ACCOUNT_COLUMNS
from barsmith.sim.dataset import ACTION_COLUMNS, Dataset, costs_of
from barsmith.sim.rewards import Outcome, per_bar

if TYPE_CHECKING:
    from barsmith.learn.session import Session

FEWEST_TRANSITIONS = 100
TRANSITIONS_AT_ONCE = 65_536


class Logged(Transitions):
    """A dataset's transitions on the training bars."""

    episodes: Tensor
    """The number of each transition's episode."""


def offline_experience(session: "Session") -> Logged:
    dataset, market = Dataset.read(str(session.recipe.dataset)), session.market
    rows = dataset.locate(market, session.config.sizing) - market.first
    used = dataset.transitions
    used = used[(rows[used] >= 0) & (rows[used + 1] >= 0) & (rows[used + 1] < session.training_rows)]
    if len(used) < FEWEST_TRANSITIONS:
        first, last = market.bars.utc[market.first + np.array([0, session.training_rows - 1])]
        raise InputError(
            f"{dataset.name} runs from {iso(dataset.utc.min())} to {iso(dataset.utc.max())} UTC, so only "
            f"{len(used)} of its transitions lie in the training bars, {iso(first)} to {iso(last)}; "
            "set --from and --to to its period."
        )
    _put_on_record(session, dataset, len(used))
    logged = Logged(session.states, len(used), session.config.batch_size)
    logged.rows.copy_(torch.from_numpy(np.stack([rows[used], rows[used + 1]])))
    logged.episodes = torch.from_numpy(dataset.column("episode")[used]).long().to(session.device)
    accounts, actions = dataset.columns(ACCOUNT_COLUMNS), dataset.columns(ACTION_COLUMNS)
    tick_values, reward = dataset.column("tick_value"), session.recipe.parts["reward"].build()
    rng = np.random.default_rng(derive(session.recipe.seed, "spelling"))

    def features(at: NDArray[np.int64]) -> Tensor:
        limits = np.column_stack([np.full(len(at), dataset.header.point), tick_values[at]])
        return session.sizing.account(
            session.scales[rows[at]], *map(torch.from_numpy, (accounts[at], limits))
        )

    for start in range(0, len(used), TRANSITIONS_AT_ONCE):
        at = used[start : start + TRANSITIONS_AT_ONCE]
        outcome = Outcome(accounts[at], accounts[at + 1], session.config.sizing.risk)
        action = actions[at] if session.config.sizing.both_sides else respelled(actions[at], rng)
        rewards = per_bar(reward(outcome), rows[at + 1] - rows[at])
        values = [features(at), action, rewards, features(at + 1), outcome.after[:, 0] > 0]
        logged.values[start : start + len(at)] = torch.from_numpy(np.column_stack(values))
    if not logged.values.sum().isfinite():
        raise TrainingError(f"The reward '{type(reward).__name__}' is not a finite number on {dataset.name}.")
    return logged


def respelled(actions: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float64]:
    """The same orders in other numbers: only the difference of the two sizes counts, and only the larger
    side's levels. A critic that saw one spelling alone would offer imaginary gains in the rest."""
    net = (actions[:, :1] - actions[:, 3:4]) / 2
    sizes, others = np.hstack([net, -net]), rng.uniform(-1, 1, (len(actions), 2, 3))
    sides = np.where(sizes[..., None] > 0, actions.reshape(-1, 2, 3), others)
    sides[..., 0] = sizes + (1 - abs(net)) * others[:, :1, 0]
    return sides.reshape(actions.shape)


def _put_on_record(session: "Session", dataset: Dataset, used: int) -> None:
    facts = {"sha256": dataset.digest, "transitions": len(dataset), "trained_on": used}
    if (before := session.run.load("dataset")) and before[1]["sha256"] != dataset.digest:
        raise InputError(f"{dataset.name} has changed since this run began; train again without --resume.")
    session.run.save("dataset", {}, {"step": 0, "sha256": dataset.digest})
    session.report["dataset"] = facts | dataset.header.model_dump(mode="json", include={"origins"})
    session.note(f"{used:,} of the {len(dataset):,} transitions in {dataset.name} lie in the training bars.")
    ours = costs_of(session.market)
    for costs in sorted({origin.costs for origin in dataset.header.origins} - {ours}):
        session.note(f"{dataset.name} was collected with {costs}, but validation has {ours}.")
    if any(period.end > Period.of(session.market.period).end for period in dataset.header.seen):
        session.note(f"{dataset.name} draws on bars after this range, and those count as seen too.")
    session.seen += [period for period in dataset.header.seen if period not in session.seen]
