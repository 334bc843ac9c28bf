"""Prometheus metrics. No label comes from a client, or grows with the number of versions."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, start_http_server
from prometheus_client.multiprocess import MultiProcessCollector

from barsmith_server.network import port_error

DECISIONS = Counter("barsmith_decisions", "Accounts answered.", ["model"])
REFUSALS = Counter("barsmith_refusals", "Requests refused.", ["status"])
SECONDS = Histogram(
    "barsmith_answer_seconds",
    "From a message's arrival in the engine to its reply.",
    buckets=(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
)
BATCHES = Histogram(
    "barsmith_batch_requests", "Requests that shared a run.", buckets=(1, 4, 16, 64, 256, 1024)
)
VERSIONS = Gauge(
    "barsmith_version", "The version that an alias serves.", ["model"], multiprocess_mode="mostrecent"
)
LOAD_FAILURES = Counter("barsmith_load_failures", "Versions that could not be loaded.")
JOURNAL_FAILURES = Counter("barsmith_journal_failures", "Messages that could not be journaled.")


@contextmanager
def exposed(host: str, port: int, workers_folder: str | None = None) -> Iterator[int]:
    """Serve this process's metrics, or the sum of those that workers keep in a folder. Gives the port."""
    registry = REGISTRY
    if workers_folder:
        registry = CollectorRegistry()
        MultiProcessCollector(registry, workers_folder)
    try:
        http, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise port_error(f"serve metrics on {host}:{port}", error, "--metrics-port") from None
    try:
        yield http.server_port
    finally:
        http.shutdown()
        http.server_close()
