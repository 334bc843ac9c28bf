"""How to read a bar file, where the file does not show it. Nothing here imports pandas."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from barsmith.core.config import Config

Lowered = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
Split = BeforeValidator(lambda names: names.split(",") if isinstance(names, str) else names)


class ReadOptions(Config):
    timezone: str | None = None
    """The file's clock: NY+7, UTC, UTC+2, Europe/Athens... Default: what the file states or shows."""
    timeframe: str | None = None
    """Build bars such as H1 from finer bars or ticks."""
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Lowered] = None
    """How dates such as 01/02/03 are written, where the file does not show it."""
    decimal: Annotated[Literal["point", "comma"] | None, Lowered] = None
    """The decimal mark in prices such as 1,234, where the file does not show it."""
    columns: Annotated[tuple[str, ...] | None, Split] = None
    """The file's columns in order, where they are not recognised: time,open,high,low,close,-,volume."""
    stamped: Annotated[Literal["open", "close"] | None, Lowered] = None
    """Which end of a bar its time marks: close for NinjaTrader and TradeStation. Default: open."""
