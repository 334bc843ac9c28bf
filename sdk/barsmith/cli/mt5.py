import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from barsmith.cli.config_options import config_options
from barsmith.cli.market_options import reading_options
from barsmith.cli.output import json_option, note, report
from barsmith.core.errors import InputError
from barsmith.market.clocks import BROKER, clock
from barsmith.market.symbols import same_symbol
from barsmith.market.terms import Terms
from barsmith.metatrader.strategy import GUARDS, Strategy
from barsmith.readers.options import ReadOptions
from barsmith.registry.promotion import caution
from barsmith.signature import SIDES

POLL_SECONDS = 0.2
program_option = click.option(
    "--program",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The terminal64.exe to use, where there are several.",
)


def strategy_options(command: Callable[..., Any]) -> Callable[..., Any]:
    magic = click.option("--magic", metavar="N", help="Marks this strategy's orders. Default: from its name.")
    return magic(config_options(Terms, GUARDS)(config_options(Strategy, ["deadline"])(command)))


@click.group("mt5")
def command() -> None:
    """Trade in MetaTrader 5: install the EA, fetch a broker's bars, or trade from Python."""


@command.command()
@click.argument("model")
@click.option(
    "--terminal",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that File > Open Data Folder shows.",
)
@click.option(
    "--server", metavar="HOST:PORT", help="Where the EA finds the server. Default: 127.0.0.1:50051."
)
@click.option("--native", is_flag=True, help="Run the model inside the terminal, with no server.")
@strategy_options
@click.option("--bars", multiple=True, metavar="FILE", help="The broker's own bars, which show its clock.")
@reading_options
@click.option(
    "--training-bars", multiple=True, metavar="FILE", help="The training feed, to compare with --bars."
)
@json_option
def install(
    model: str,
    terminal: Path,
    bars: tuple[str, ...],
    training_bars: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Put the EA, its includes and MODEL in a terminal, and print the steps left.

    --timezone is the broker's clock. With neither it nor --bars, NY+7 is assumed.
    """
    from barsmith.metatrader import installing
    from barsmith.metatrader.agreement import agreement
    from barsmith.registry.model import load

    reading = dict(ReadOptions.take(options))
    broker_clock, agreed, lines = clock(reading["timezone"] or BROKER.name), None, []
    if training_bars and not bars:
        raise InputError("--training-bars is compared with the broker's own bars: pass them as --bars.")
    loaded = load(model)
    if bars:
        broker = loaded.open_market(list(bars), **reading)
        broker_clock = broker.bars.clock
        if training_bars := training_bars or _training_feed(loaded, bars):
            # The training feed was on the model's clock, whether or not its bars show that.
            like_the_model = {"timezone": loaded.card.clock, "timeframe": loaded.card.timeframe}
            agreed = agreement(loaded, broker, loaded.open_market(list(training_bars), **like_the_model))
            lines.append(f"Compared with {', '.join(training_bars)}. {agreed}")
        elif Path(bars[0]).name != Path(_trained_on(loaded)).name:
            lines.append("To compare decisions with the training feed's, pass it as --training-bars.")
    elif not reading["timezone"]:
        lines.append(
            f"The broker's clock is assumed to be {BROKER}; pass --bars or --timezone if it may not be."
        )
        if loaded.clock != BROKER:
            lines.append(f"If the model was trained on this broker's bars, pass --timezone {loaded.clock}.")
    given = {key: value for key, value in options.items() if value is not None}
    done = installing.install(model, terminal, clock=broker_clock, **given)
    installed = f"Installed {done.model} as {done.expert}, for a broker on {done.clock}."
    lines = [installed, f"Magic number: {done.magic}. {done.guards}", *lines, *done.cautions, "Steps left:"]
    lines += [f"{number}. {step}" for number, step in enumerate(done.steps, 1)]
    report(asdict(done) | {"agreement": agreed and agreed._asdict()}, "\n".join(lines), as_json)


def _trained_on(model: Any) -> str:
    return str(model.version.manifest.provenance.data.get("source", "")) if model.version else ""


def _training_feed(model: Any, bars: tuple[str, ...]) -> tuple[str, ...]:
    """A manifest keeps only the file's name, so it is looked for here and beside the broker's bars."""
    name = _trained_on(model)
    places = (Path(name), Path(bars[0]).parent / name)
    found = [str(file) for file in places if file.is_file() and file.resolve() != Path(bars[0]).resolve()]
    return tuple(found[:1])


@command.command()
@click.argument("symbol")
@click.option("--timeframe", default="H1", show_default=True, metavar="NAME")
@click.option(
    "--commission",
    required=True,
    type=click.FloatRange(0),
    metavar="MONEY",
    help="Per lot, in and out together; 0 if there is none.",
)
@click.option(
    "--count", default=100_000, show_default=True, type=click.IntRange(1), help="The most bars to save."
)
@click.option(
    "--out", default=".", type=click.Path(file_okay=False, path_type=Path), help="The folder to save in."
)
@program_option
@json_option
def fetch(
    symbol: str, timeframe: str, out: Path, program: Path | None, as_json: bool, **options: Any
) -> None:
    """Save SYMBOL's closed bars and specification from a running terminal."""
    from barsmith.metatrader import fetching
    from barsmith.metatrader.terminal import connect

    with connect(symbol, program) as terminal:
        saved = fetching.fetch(terminal, timeframe, out, **options)
    text = f'Saved {saved.bars:,} bars. Train with --bars "{saved.bars_file}" --symbol "{saved.symbol_file}"'
    report(saved._asdict(), text, as_json)


@command.command()
@click.argument("model")
@click.option("--trade", is_flag=True, help="Send orders. Default: a dry run, which only prints them.")
@click.option(
    "--symbol", metavar="NAME", help="The broker's spelling, such as EURUSD.m. Default: the model's."
)
@click.option("--same-market", is_flag=True, help="--symbol is the model's under another name, such as GOLD.")
@click.option(
    "--timezone", default=BROKER.name, show_default=True, metavar="ZONE", help="The broker's clock."
)
@click.option(
    "--server", metavar="HOST:PORT", help="Ask a server, with BARSMITH_TOKEN. Default: run the model here."
)
@click.option("--label", default="", help="Names the account in the server's journal. Default: the login.")
@strategy_options
@program_option
def run(
    model: str,
    trade: bool,
    symbol: str | None,
    same_market: bool,
    timezone: str,
    server: str | None,
    label: str,
    program: Path | None,
    **options: Any,
) -> None:
    """Do the EA's work from Python, until Ctrl+C. Positions and their stops stay when it ends."""
    from barsmith.client import Client
    from barsmith.metatrader.bridge import Bridge
    from barsmith.metatrader.sources import LocalSource, ServerSource
    from barsmith.metatrader.state import locked_state
    from barsmith.metatrader.terminal import connect

    # Not the EA's magic number: if both ran, each would otherwise send the same order.
    as_typed = Strategy.of(f"bridge/{Path(model).name.partition('@')[0]}", **options)
    broker_clock = clock(timezone)
    with ExitStack() as stack:
        source = ServerSource(model, stack.enter_context(Client(server))) if server else LocalSource(model)
        expected = source.card().symbol.name
        if symbol and not same_market and not same_symbol(expected, symbol):
            raise InputError(f"This model trades {expected}; if {symbol} is that market, pass --same-market.")
        terminal = stack.enter_context(connect(symbol or expected, program))
        strategy = Strategy.of(f"bridge/{source.name.partition('@')[0]}", **options)
        if any(terminal.positions(as_typed.magic, side) for side in range(len(SIDES))):
            strategy = as_typed  # otherwise nothing would manage those positions
        state = stack.enter_context(locked_state(terminal, strategy.magic)) if trade else None
        bridge = Bridge(terminal, source, strategy, broker_clock, click.echo, state, label=label)
        mode = "Trading" if trade else "Dry run of"
        account = f"account {bridge.account[1]}, magic {strategy.magic}"
        note(f"{mode} {source.reference} on {terminal.symbol}, {account}.")
        note(strategy.describe(bridge.card.symbol))
        if warning := caution(source.version):
            note(warning)
        try:
            while True:
                bridge.work()
                time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            note("Stopped. Open positions keep their stops.")
