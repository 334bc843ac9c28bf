import re
from typing import Any

import click

from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option, note, report, table

PEM = click.Path(exists=True, dir_okay=False)


@click.command("predict")
@click.argument("model")
@market_options("symbol", "end", "deposit", "currency", "conversion_bars", "conversion_rate", "max_lots")
@click.option("--server", metavar="HOST:PORT", help="Ask a server. Default: run the model here.")
@click.option("--timeout", type=click.FloatRange(0.001, 3600), default=5, help="Seconds. Default: 5.")
@click.option("--token", help="The server's token. Default: the variable BARSMITH_TOKEN.")
@click.option(
    "--tls/--no-tls", default=None, help="Default: on with --ca, or with a token to another machine."
)
@click.option("--ca", type=PEM, help="The certificate to trust.")
@click.option("--certificate", type=PEM, help="This client's certificate, for mutual TLS.")
@click.option("--key", type=PEM, help="That certificate's key.")
@json_option
def command(model: str, server: str | None, as_json: bool, **options: Any) -> None:
    """Ask MODEL what a flat account should hold after the last bar, which is taken to be closed."""
    from barsmith.market.clocks import iso

    connection = {key: options.pop(key) for key in ("timeout", "token", "tls", "ca", "certificate", "key")}
    if server:
        from barsmith.client import Client

        with Client(server, **connection) as client:
            market = client.models(model)[0].card.open_market(**options)
            decision = client.predict(model, market)
    else:
        from barsmith.registry.model import load

        loaded = load(model)
        market = loaded.open_market(**options)
        decision = loaded.predict(market)
    rows = [
        (side, f"{lots:g}", *(f"{distance:.6g}" if distance else "-" for distance in distances))
        for side, (lots, *distances) in (("buy", decision.buy), ("sell", decision.sell))
    ]
    answered = f"{decision.name}@{decision.version}" if decision.name else model
    last = iso(market.bars.times[-1])
    lines = [
        f"{answered}, for a flat account of {market.terms.deposit:,.2f} {market.terms.currency}, "
        f"after the bar of {last} ({market.bars.clock}):",
        table([("side", "lots", "take-profit distance", "stop-loss distance"), *rows]),
        f"support: {decision.support[0]:.2f}",
        *_extras(decision.extras),
        *decision.notes,
    ]
    for assumption in filter(None, (market.conversion.label, *market.notes)):
        note(assumption)
    report(decision.summary() | {"last_time": last}, "\n".join(lines), as_json)


def _extras(extras: dict[str, Any]) -> list[str]:
    """A line for each extra, or for each run of numbered ones such as `skill_1`, `skill_2`."""
    runs: dict[str, list[str]] = {}
    for name, values in extras.items():
        runs.setdefault(re.sub(r"_\d+$", "", name), []).append(f"{values[0]:.6g}")
    return [f"{name}: {' '.join(values)}" for name, values in runs.items()]
