from typing import Any

import click

from barsmith.cli.market_options import market_options
from barsmith.cli.output import json_option, report_version
from barsmith.cli.recipe_options import plugin_option


@click.command("import")
@click.argument("network", metavar="FILE.onnx")
@click.option("--adapter", required=True, metavar="FILE.py", help="Defines one subclass of barsmith.Adapter.")
@click.option("--name", required=True, help="The model that gets a new version.")
@click.option("--trained-until", metavar="DATE", help="The last day that it saw. Needed ever to earn `edge`.")
@market_options("symbol")
@plugin_option
@json_option
def command(as_json: bool, plugins: tuple[str, ...], **arguments: Any) -> None:
    """Version a network that was trained elsewhere. --bars gives its symbol, timeframe and clock."""
    from barsmith.workflows.importing import import_model

    model = import_model(**arguments)
    report_version(model.version, as_json, with_notes=True)
