"""`barsmith demo`: the whole path, from bars to a served decision, in one command."""

from typing import Any

import click

from barsmith.cli.market_options import reading_options
from barsmith.cli.output import json_option, note, report, table

STEPS, MAX_BARS, TEST_SHARE = 1500, 15_000, 0.2
SIMULATED = "a SIMULATED market with a planted edge. Real markets are far harder; try yours with --bars FILE"


@click.command("demo")
@click.option("--bars", metavar="FILE", help="Your own bars. Default: a simulated market.")
@click.option(
    "--symbol", metavar="NAME", help="A built-in symbol or a TOML file. Default: from the file's name."
)
@reading_options
@click.option("--steps", type=int, default=STEPS, show_default=True, help="Training updates.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True)
@json_option
def command(
    bars: str | None, symbol: str | None, steps: int, device: str, as_json: bool, **reading: Any
) -> None:
    """Train TD3, export it, serve it, call it and backtest it, in under a minute."""
    import barsmith
    from barsmith_server import running

    frame = barsmith.read_bars(bars, **reading) if bars else barsmith.simulated_bars(MAX_BARS)
    recent = frame.index[-MAX_BARS:]
    split, market = recent[int(len(recent) * (1 - TEST_SHARE))], bars or SIMULATED
    note(f"This demo trades {market}.\n\n1. Training on the bars before {split}.")
    model = barsmith.train(
        "td3", frame, name="demo", symbol=symbol, start=recent[0], end=split, steps=steps, device=device
    )
    version = model.version
    assert version is not None
    note(f"\n2. Exported {version}, checked against torch: {version.path}")

    with running(device=device) as server, server.client() as client:
        decision = client.predict(str(version), frame)
        note(f"\n3. Served it over gRPC on {server.address}, and asked about the last bar:")
    targets = {"buy": decision.buy._asdict(), "sell": decision.sell._asdict()}
    note(table(["", side, *(f"{k} {v:.5g}" for k, v in target.items())] for side, target in targets.items()))

    note(f"\n4. Backtest on the bars from {split}, which it has never seen.")
    result = barsmith.backtest(model, frame, start=split)
    keys = ("trades", "net_profit", "profit_factor", "sharpe", "max_drawdown_percent")
    figures = {key: result.figures[key] for key in keys}
    summary = version.summary() | {"simulated": not bars}
    shown = [
        (key.replace("_", " "), "none" if value is None else f"{round(value, 2):,}")
        for key, value in figures.items()
    ]
    text = f"{table([*shown, ('verdict', result.verdict)])}\n\nThis was {market}."
    report(summary | {"decision": decision.summary(), **figures, "verdict": result.verdict}, text, as_json)
