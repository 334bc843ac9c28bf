"""What a walk-forward has traded so far, kept so that `retrain` can add to it and never rewrite it.

walkforward/NAME/NUMBER-SHA256_OF_THE_FILE.zip    the recipe, the plan, the bars and every order
"""

import zipfile
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.core.errors import InputError, NotFoundError
from barsmith.core.storage import home, replacing
from barsmith.core.stored import Stored, opened, text_in
from barsmith.market.bars import Bars
from barsmith.market.clocks import Slip, clock, iso
from barsmith.market.market import Market
from barsmith.market.symbols import Symbol
from barsmith.market.terms import Terms
from barsmith.market.timeframes import DAY
from barsmith.registry.evaluations import evaluations_of, walkforward_of
from barsmith.registry.trials import SAME_PRICES
from barsmith.registry.versions import Registry, Version
from barsmith.signature import CLOSE, OPEN, PRICES
from barsmith.workflows.folds import Fold, FoldPlan

FACTS_FILE = "walkforward.json"
ARRAYS = ("values", "times", "spread", "decisions")
LONGEST_HOLIDAY, WIDEST_GAP = 5 * DAY, 0.1
LATEST_BARS = 9


class WalkForwardFacts(Stored):
    strategy: str
    """Its name among the trials, which retraining keeps."""
    recipe: dict[str, Any]
    plugins: dict[str, str]
    """The SHA-256 of each one-file plugin, by its path."""
    plan: FoldPlan
    folds: tuple[Fold, ...]
    files: tuple[str, ...]
    reading: dict[str, Any]
    """Where the bars came from, and the options that they were read with."""
    unpacked: bool = False
    """Its paths are another machine's, so no file is opened or run because it names one."""


class StoredMarket(Stored):
    format: int = 2
    symbol: Symbol
    terms: Terms
    first: int
    clock: str
    timeframe: int
    source: str
    doubts: tuple[str, ...] = ()
    slips: tuple[Slip, ...] = ()


@dataclass(frozen=True)
class WalkForwardRecord:
    facts: WalkForwardFacts
    market: Market
    """The whole range, the first training bars included."""
    decisions: NDArray[np.float64]
    """For each tested bar: the orders, the support and the wanted lots."""

    def save(self, version: Version) -> None:
        with replacing(_path(version)) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            self.write(archive)

    def write(self, archive: zipfile.ZipFile) -> None:
        market, bars = self.market, self.market.bars
        stored = StoredMarket(
            symbol=market.symbol,
            terms=market.terms,
            first=market.first,
            clock=bars.clock.name,
            timeframe=bars.timeframe,
            source=bars.source,
            doubts=market.doubts,
            slips=bars.clock.slips,
        )
        archive.writestr(FACTS_FILE, self.facts.model_dump_json())
        archive.writestr("market.json", stored.model_dump_json())
        for name, array in zip(ARRAYS, (bars.values, bars.times, bars.spread, self.decisions), strict=True):
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array, allow_pickle=False)

    @classmethod
    def read(cls, archive: zipfile.ZipFile) -> "WalkForwardRecord":
        facts = WalkForwardFacts.read(text_in(archive, FACTS_FILE), str(archive.filename))
        stored = StoredMarket.read(text_in(archive, "market.json"), str(archive.filename))
        values, times, spread, decisions = (np.load(archive.open(f"{name}.npy")) for name in ARRAYS)
        zone = replace(clock(stored.clock), slips=stored.slips)
        bars = Bars(values, times, spread, zone, stored.timeframe, stored.source)
        market = Market(bars, stored.first, stored.symbol, stored.terms, doubts=stored.doubts)
        return cls(facts, market, decisions)

    @classmethod
    def of(cls, version: Version) -> "WalkForwardRecord | None":
        """None unless a walk-forward made this version."""
        paths = _path(version), _path(version).with_name(f"{version.file_hash}.zip")  # formats 2 and 1
        if not (name := walkforward_of(version)) or not (path := next(filter(Path.exists, paths), None)):
            return None
        with opened(path) as archive:
            history = cls.read(archive)
        # In format 1, a later walk-forward that ended in the same file took this one's place.
        others = {each.trial.strategy for each in evaluations_of(version) if each.walkforward == name}
        return history if others <= {history.facts.strategy} else None

    @classmethod
    def named(cls, reference: str) -> tuple[Version, "WalkForwardRecord"]:
        """That version and its history. A bare name means the last version that a walk-forward made."""
        registry = Registry()
        versions = [registry.resolve(reference)] if "@" in reference else registry.versions(reference)
        for version in reversed(versions):
            if history := cls.of(version):
                return version, history
        raise NotFoundError(
            f"'{reference}' has no walk-forward to extend; `barsmith walkforward` starts one."
        )

    def unpacked(self) -> "WalkForwardRecord":
        """For another machine: without the paths of this one."""
        terms = self.market.terms
        conversion = terms.conversion_bars and Path(PureWindowsPath(terms.conversion_bars).name)
        return replace(
            self,
            facts=self.facts.model_copy(update={"files": (), "unpacked": True}),
            market=replace(self.market, terms=terms.model_copy(update={"conversion_bars": conversion})),
        )

    def followed_by(self, fresh: Market) -> Market:
        """The recorded bars, then those of `fresh` that come after them."""
        old, new = self.market.bars, fresh.bars
        last = iso(old.times[-1])
        start = int(new.utc.searchsorted(old.utc[-1], side="right"))
        if start == len(new):
            raise InputError(f"{new.source} has no bars after {last}, where the walk-forward ends.")
        if start == 0 and new.utc[0] - old.utc[-1] > LONGEST_HOLIDAY + old.timeframe:
            raise InputError(
                f"The walk-forward ends at {last} but {new.source} begins at {iso(new.times[0])}; "
                "a record may not skip bars."
            )
        _, ours, theirs = np.intersect1d(old.utc, new.utc, return_indices=True)
        factor = _adjustment(
            old.values[ours[-LATEST_BARS:], PRICES], new.values[theirs[-LATEST_BARS:], PRICES]
        )
        values = new.values * [factor, factor, factor, factor, 1]
        apart = np.median(np.abs(values[theirs, OPEN] / old.values[ours, OPEN] - 1)) if len(ours) else 0
        gap = abs(values[0, OPEN] / old.values[-1, CLOSE] - 1) if start == 0 else 0
        if apart > SAME_PRICES or gap > WIDEST_GAP:
            raise InputError(f"The prices in {new.source} are not those that the walk-forward has traded.")
        later = (slip._replace(start=max(slip.start, int(old.times[-1]) + 1)) for slip in new.clock.slips)
        bars = replace(
            old,
            clock=replace(old.clock, slips=(*old.clock.slips, *later)),
            values=np.concatenate([old.values, values[start:]]),
            times=np.concatenate([old.times, new.clock.convert(new.times[start:], old.clock)]),
            spread=np.concatenate([old.spread, factor * new.spread[start:]]),
            source=new.source,
        )
        doubts = tuple(dict.fromkeys(self.market.doubts + fresh.doubts))
        return replace(fresh, bars=bars, first=self.market.first, doubts=doubts)


def _adjustment(recorded: NDArray[np.float64], fresh: NDArray[np.float64]) -> float:
    """The one factor between the same prices in two files, as after a dividend or a split; otherwise 1."""
    if not len(recorded):
        return 1.0
    logs = np.log(recorded / fresh)
    shift, ranges = np.median(logs), np.ptp(np.log(recorded), axis=1)
    scatter = np.median(np.abs(logs - shift))
    is_one_factor = 10 * scatter < np.median(ranges) and abs(shift) > max(5e-4, 10 * scatter)
    return float(np.exp(shift)) if is_one_factor else 1.0


def _path(version: Version) -> Path:
    return home() / "walkforward" / version.name / f"{version.number}-{version.file_hash}.zip"
