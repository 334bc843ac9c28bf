"""Putting the EA, its includes, a model and that model's settings in a terminal's data folder."""

import json
import re
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from barsmith.account.orders import MAX_POSITIONS
from barsmith.client.connection import DEFAULT_ADDRESS, Connection
from barsmith.core.errors import InputError, NotFoundError
from barsmith.core.storage import checked_name, read_file, write_atomically
from barsmith.market import rollover
from barsmith.market.clocks import BROKER, FIRST_DAY, LAST_DAY, UTC, Clock
from barsmith.market.timeframes import DAY, HOUR, MINUTE
from barsmith.metatrader.strategy import Strategy
from barsmith.metatrader.terminal import period_name
from barsmith.registry.model import Model, load
from barsmith.registry.promotion import caution
from barsmith.registry.versions import LIVE, Registry

SOURCES = Path(__file__).with_name("MQL5")
EXPERTS = Path("Experts", "Barsmith")


@dataclass(frozen=True)
class Installation:
    expert: Path
    model: str
    """The version that is compiled into the EA."""
    follows: str
    """The model that the EA asks a server for."""
    clock: str
    magic: int
    guards: str
    cautions: tuple[str, ...]
    steps: tuple[str, ...]


def install(
    model: str,
    terminal: Path,
    *,
    clock: Clock = BROKER,
    server: str = DEFAULT_ADDRESS,
    native: bool = False,
    **options: Any,
) -> Installation:
    """`clock` is the broker's. `options` are those of `Strategy.of`."""
    loaded = load(model)
    card, version = loaded.card, loaded.version
    name = version.name if version else checked_name(Path(model).stem)
    follows = f"{name}@{model.partition('@')[2] if version and '@' in model else LIVE}"
    native = native or version is None  # a server has only registered models
    host, _, port = Connection(server).address.rpartition(":")
    if not 0 < int(port) < 2**16 or int(port) == 443:  # on 443 the terminal always uses TLS
        raise InputError(f"MetaTrader cannot reach a Barsmith server on port {port}.")
    root = _mql5_folder(terminal)
    folder = _expert_folder(root, name)
    earlier = _installed_magic(root / folder)
    if earlier is None and any((root / folder).glob("*.[me][qx]5")) and options.get("magic") is None:
        raise InputError(
            f"The magic number of the EA in {root / folder} cannot be read from its Settings.mqh: "
            "pass the one in its inputs as --magic."
        )
    strategy = Strategy.of(name, **options | ({"magic": earlier} if options.get("magic") is None else {}))

    defines = {
        "MODEL_VERSION": str(version or name),
        "MODEL_SYMBOL": card.symbol.name,
        "MODEL_POINT": card.symbol.point,
        "MODEL_WINDOW": card.window,
        "MODEL_EXTRAS": len(card.extras),
        "MODEL_ATR_PERIOD": card.sizing.atr_period if card.sizing.mode == "risk" else 0,
        "BROKER_CLOCK": clock.name,
        "ROLLOVER_BEFORE": rollover.BEFORE,
        "ROLLOVER_AFTER": rollover.AFTER,
        "MOST_POSITIONS": MAX_POSITIONS,
        "DEFAULT_MAGIC": strategy.magic,
        "DEFAULT_MAX_LOTS": strategy.guards.max_lots or 0.0,
        "DEFAULT_MAX_SPREAD": strategy.max_spread(card.symbol),
        "DEFAULT_DAILY_LOSS": strategy.guards.daily_loss,
        "DEFAULT_MIN_SUPPORT": strategy.guards.min_support,
        "DEFAULT_DEADLINE": strategy.deadline,
        "DEFAULT_NATIVE": native,
        "DEFAULT_MODEL": follows,
        "DEFAULT_HOST": host,
        "DEFAULT_PORT": int(port),
    }
    files = {
        folder / "model.onnx": loaded.content,
        folder / "Settings.mqh": _settings(loaded, clock, defines),
    }
    for source in SOURCES.rglob("*.mq[5h]"):
        place = source.relative_to(SOURCES)
        if place.parent == EXPERTS:
            place = folder / (f"{folder.name}.mq5" if source.suffix == ".mq5" else source.name)
        files[place] = source.read_bytes()
    for place, content in files.items():
        write_atomically(root / place, content)

    expert = root / folder / f"{folder.name}.mq5"
    steps = []
    if not (root / "Indicators").is_dir():  # every terminal makes it, and an earlier install does not
        steps.append(
            f"Copy {root} into the folder that File > Open Data Folder shows: no terminal uses this one."
        )
    steps.append(f"Open {Path('MQL5', folder, expert.name)} in MetaEditor and compile it (F7).")
    if earlier and earlier != strategy.magic:
        steps.append(
            f"Close the positions with the old magic number, {earlier}. Then put {strategy.magic} in the "
            "inputs of each chart that has this EA, since a chart keeps its own."
        )
    if not native:
        if not _points_at(follows, loaded):
            steps.append(f"Make this version the one that the EA follows: barsmith models promote {version}")
        steps.append(f"Run `barsmith serve`, reachable at {server}.")
        steps.append(f"Under Tools > Options > Expert Advisors, allow WebRequest for {host}.")
        if host not in ("127.0.0.1", "localhost"):
            steps.append(
                f"The EA does not encrypt: it refuses {host} until its inputs say that the network does."
            )
    steps.append(f"Drag Barsmith > {folder.name} onto a {card.symbol.name} chart and turn on Algo Trading.")
    steps.append(
        "Start on a demo account. On a real one the EA only logs until 'Trade on a real account' is true."
    )
    return Installation(
        expert,
        str(version or name),
        follows,
        clock.name,
        strategy.magic,
        strategy.describe(card.symbol),
        tuple(filter(None, [caution(version)])),
        tuple(steps),
    )


@cache
def shift_table(source: Clock, target: Clock) -> list[tuple[int, int]]:
    """Each time on `source` at which its distance from `target` changes, and that distance in seconds."""
    hours = np.arange(FIRST_DAY * DAY, LAST_DAY * DAY, HOUR)
    changing = hours[np.flatnonzero(np.diff(source.convert(hours, target) - hours))]
    times = np.r_[0, (changing[:, None] + np.arange(MINUTE, HOUR + 1, MINUTE)).ravel()]
    shifts = source.convert(times, target) - times
    new = np.r_[True, np.diff(shifts) != 0]
    return list(zip(times[new].tolist(), shifts[new].tolist(), strict=True))


def _settings(model: Model, clock: Clock, defines: dict[str, Any]) -> bytes:
    lines = ["// Written by `barsmith mt5 install`, which replaces it each time.", ""]
    lines.append(f"#define MODEL_PERIOD PERIOD_{period_name(model.card.timeframe)}")
    lines += [f"#define {name} {_literal(value)}" for name, value in defines.items()]
    for name, target in {"TO_UTC": UTC, "TO_ROLLOVER_CLOCK": BROKER, "TO_MODEL_CLOCK": model.clock}.items():
        pairs = " ".join(f"{time},{shift}," for time, shift in shift_table(clock, target)).rstrip(",")
        lines += ["", f"const long {name}[] = {{", *textwrap.wrap(pairs, 110), "};"]
    return "\n".join([*lines, ""]).encode("utf-8-sig")  # without a BOM, MetaEditor may read it as ANSI


def _literal(value: Any) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")
    value = re.sub(r"[\x00-\x1f]", " ", value) if isinstance(value, str) else value
    return json.dumps(value, ensure_ascii=False)


def _mql5_folder(terminal: Path) -> Path:
    """Where the files go. An empty folder is accepted, so that the user can copy it later."""
    root = terminal if terminal.name.upper() == "MQL5" else terminal / "MQL5"
    if not root.is_dir() and terminal.exists() and any(terminal.iterdir()):
        raise InputError(
            f"{terminal} has no MQL5 folder: give the one that MetaTrader's File > Open Data Folder shows."
        )
    return root


def _expert_folder(root: Path, name: str) -> Path:
    """The EA's folder. An earlier install's is reused in any letter case, since Windows ignores case."""
    alike = sorted(path.name for path in (root / EXPERTS).glob("*/") if path.name.lower() == name.lower())
    return EXPERTS / (alike[0] if alike and name not in alike else name)


def _installed_magic(folder: Path) -> int | None:
    """The earlier install's magic number. With a new one, the EA would not manage its open positions."""
    if not (folder / "Settings.mqh").exists():
        return None
    content = read_file(folder / "Settings.mqh").replace(b"\0", b"")  # MetaEditor may have saved it as UTF-16
    found = re.search(rb"#define\s+DEFAULT_MAGIC\s+(\d+)", content)
    return int(found[1]) if found else None


def _points_at(reference: str, model: Model) -> bool:
    try:
        return Registry().resolve(reference) == model.version
    except NotFoundError:
        return False
