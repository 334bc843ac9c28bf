import logging
import signal
import time
from contextlib import ExitStack
from typing import Any

import click

from barsmith.cli.config_options import config_options
from barsmith.cli.output import report
from barsmith_server.settings import Settings

METAVARS = {
    "ADDRESS": "host metrics_host",
    "auto|cpu|cuda": "device",
    "SECONDS": "grace",
    "FILE": "certificate key client_ca",
}


@click.command("serve")
@config_options(Settings, metavars=METAVARS)
@click.option(
    "--json", "as_json", is_flag=True, help="Print the address as one JSON object, and log in JSON."
)
def command(as_json: bool, **options: Any) -> None:
    """Serve every model over gRPC, until Ctrl-C. Promotions, halts and tokens need no restart."""
    from barsmith.client.connection import is_loopback
    from barsmith_server import metrics
    from barsmith_server.logs import log, logging_to_stderr
    from barsmith_server.network import address_of, checked_address

    settings = checked_address(Settings.take(options))
    stops: list[int] = []
    with logging_to_stderr(as_json), ExitStack() as stack:
        for name in {"SIGINT", "SIGTERM", "SIGBREAK"} & set(dir(signal)):
            number = getattr(signal, name)
            stack.callback(signal.signal, number, signal.signal(number, lambda sent, _: stops.append(sent)))
        workers = None
        if settings.workers > 1:
            from barsmith_server.workers import worker_pool

            workers = stack.enter_context(worker_pool(settings, as_json))
        else:
            from barsmith_server.server import Server

            stack.callback(Server(settings).stop)
        result: dict[str, Any] = {"address": address_of(settings), "port": settings.port}
        text = f"Serving on {result['address']}"
        if settings.metrics_port is not None:
            folder = workers.metrics_folder if workers else None
            port = stack.enter_context(metrics.exposed(settings.metrics_host, settings.metrics_port, folder))
            result["metrics_port"], text = port, f"{text}\nMetrics on port {port}"
        if not (settings.key or is_loopback(settings.host)):
            log("no_tls", logging.WARNING, reason="Tokens and accounts cross the network unencrypted.")
        report(result, text, as_json)
        while not stops:
            if workers:
                workers.restart_dead()
            time.sleep(0.1)
        log("draining", seconds=settings.grace)
        stack.close()
        log("stopped")
