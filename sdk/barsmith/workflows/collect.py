"""`collect`: a source trades in the simulator, and every decision is recorded."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from barsmith.core.errors import InputError, PluginError
from barsmith.learn.catalog import Part, catalog
from barsmith.learn.progress import Progress
from barsmith.learn.recipe import Budget, Recipe, nested, preset_of
from barsmith.learn.torch_setup import seeded
from barsmith.market.timeframes import timeframe_name
from barsmith.policy.columns import ACTION_SIZE
from barsmith.policy.sizing import Sizing
from barsmith.readers.markets import open_market
from barsmith.registry.model import load
from barsmith.runtime.card import Period
from barsmith.signature import ACCOUNT_COLUMNS, EQUITY, TICK_VALUE
from barsmith.sim.dataset import (
    SCHEMA,
    Collection,
    Dataset,
    File,
    Header,
    check_size,
    costs_of,
    fingerprints,
    writable,
)
from barsmith.sim.environment import VectorEnvironment, with_ample_deposit
from barsmith.sim.rollouts import rollout
from barsmith.sim.settings import SourceConfig
from barsmith.sim.sources import Source
from barsmith.sim.tables import scales_of


def collect(
    source: str,
    bars: Any,
    *,
    out: File,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    algorithm: str | None = None,
    seed: int = 0,
    plugins: Iterable[File] = (),
    progress: bool = True,
    **options: Any,
) -> Dataset:
    """Let `source` trade `bars`, and write what happened to `out`.

    With `algorithm`, the settings may be that trainer's too, and the dataset has its sizing.
    `options` are `Terms` and the options of `read_bars`.
    """
    for file in plugins:
        catalog().add_file(file)
    part, seed, shown = catalog().get("source", source), Budget.parse({"seed": seed}).seed, Progress(progress)
    config = _configured(part, nested(settings or {}), preset, algorithm)
    writable(out)
    model = getattr(config, "model", None)
    market = load(model).open_market(bars, **options) if model else open_market(bars, **options)
    with seeded(seed, "source"), torch.no_grad():
        actor = part.load()(config, market)
        market = actor.market
        shown.say("\n".join([*market.describe(), *actor.notes]))
        table = _record(actor, source, np.random.default_rng(seed), shown)
    times = table["time"].to_numpy().astype("datetime64[s]").astype(np.int64)
    origin = Collection(
        source=source,
        settings=config.model_dump(mode="json", exclude={"sizing"}),
        seed=seed,
        episodes=table["episode"][-1].as_py() + 1,
        costs=costs_of(market),
        notes=tuple(actor.notes),
    )
    header = Header(
        rows=len(table),
        symbol=market.symbol.name,
        point=market.symbol.point,
        timeframe=timeframe_name(market.bars.timeframe),
        sizing=actor.sizing,
        seen=(Period.of((times.min(), times.max() + market.bars.timeframe)), *actor.seen),
        origins=(origin,),
    )
    dataset = Dataset(header, table)
    if not len(dataset):
        raise InputError(f"The source '{source}' made no decision on these bars; give it a longer range.")
    dataset.write(out)
    return dataset


def _configured(part: Part, settings: dict[str, Any], preset: str | None, algorithm: str | None) -> Any:
    config = part.config or SourceConfig
    base = preset_of(config, preset, f"The source '{part.name}'")
    if algorithm:
        own = {key: settings.pop(key) for key in config.model_fields.keys() & settings.keys() - {"sizing"}}
        sizing = Recipe.resolve(algorithm, settings, preset=preset).trainer.config.sizing
        settings = own | {"sizing": sizing.model_dump()}
    elif settings.get("model"):
        base.pop("sizing", None)  # a model has its own
    return config.parse(nested(base, settings))


def _record(source: Source, name: str, rng: np.random.Generator, progress: Progress) -> pa.Table:
    market, sizing = source.market, Sizing(source.sizing)
    firsts, lasts = source.episodes()
    room = lasts - firsts + 1
    check_size(int(room.sum()))
    scales = scales_of(market, source.sizing.atr_period)
    env = VectorEnvironment(with_ample_deposit(market, sizing, scales), sizing, scales, market.first)
    env.reset(env.next_decision(firsts))
    places, longest = room.cumsum() - room, int(room.max())
    bars = np.full(room.sum(), -1)
    accounts = np.empty((len(bars), len(ACCOUNT_COLUMNS)))
    actions = np.empty((len(bars), ACTION_SIZE), np.float32)
    live = env.rows <= lasts
    steps = rollout(env, lambda _: _checked(source.act(env, rng), len(room), name), longest)
    with progress.bar("collect", 0, longest) as advance:
        for number, (state, action, after) in enumerate(steps):
            at = places[live] + number
            bars[at], accounts[at] = state.rows[live] + market.first, state.accounts[live]
            actions[at] = action.numpy()[live]
            live &= (state.accounts[:, EQUITY] > 0) & (after.rows <= lasts) & ~env.simulator.finished
            advance(number + 1, 0)
            if progress.stopping or not live.any():
                break
        advance(longest, 0)
    if progress.stopping:
        raise KeyboardInterrupt
    if not (used := bars >= 0).any():
        raise InputError("Every bar of this range opens in the rollover; give a longer range.")
    bars, actions = bars[used], actions[used]
    episodes = np.repeat(np.arange(len(room), dtype=np.int32), room)[used]
    actions[np.diff(episodes, append=-1) != 0] = np.nan
    columns = [episodes, market.bars.utc[bars] * 1000, fingerprints(market)[bars]]
    columns += [env.simulator.limits_at(np.arange(len(market.bars)))[bars, TICK_VALUE]]
    return pa.table([*columns, *(column[used] for column in accounts.T), *actions.T], schema=SCHEMA)


def _checked(action: Any, episodes: int, name: str) -> torch.Tensor:
    action = np.asarray(action).astype(np.float32)
    if action.shape != (episodes, ACTION_SIZE) or not np.isfinite(action).all():
        raise PluginError(f"The source '{name}' must return {ACTION_SIZE} finite numbers for each episode.")
    return torch.from_numpy(action.clip(-1, 1))
