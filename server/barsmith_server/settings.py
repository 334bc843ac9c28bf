"""The options of `barsmith serve`."""

from typing import Literal, Self

from pydantic import Field, FilePath, model_validator

from barsmith.core.config import Config

Device = Literal["auto", "cpu", "cuda"]


class Settings(Config):
    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback, tokens or --client-ca are required."""
    port: int = Field(default=50051, ge=0, le=65535)
    """0 takes any free port."""
    device: Device = "auto"
    """auto, cpu or cuda. auto measures both and takes the faster for each model and size of batch."""
    workers: int = Field(default=1, ge=1, le=256)
    """Processes that share the port. Linux only."""
    certificate: FilePath | None = None
    """The server's PEM certificate. With --key, it turns TLS on."""
    key: FilePath | None = None
    """That certificate's PEM key, unencrypted."""
    client_ca: FilePath | None = None
    """Admit only clients whose certificate this PEM certificate has signed."""
    metrics_port: int | None = Field(default=None, ge=0, le=65535)
    """Serve Prometheus metrics on this port."""
    metrics_host: str = "127.0.0.1"
    """The address for metrics, which need no token."""
    journal_mb: int = Field(default=512, ge=0)
    """Megabytes of the latest decisions to keep. 0 keeps none."""
    max_models: int = Field(default=64, ge=1)
    """The most models to keep loaded. The least recently used is unloaded first."""
    max_calls: int = Field(default=4096, ge=1)
    """The most calls open at once in each worker. More get RESOURCE_EXHAUSTED."""
    grace: float = Field(default=10, ge=0)
    """Seconds that calls under way get to finish at shutdown."""

    @model_validator(mode="after")
    def _whole_tls(self) -> Self:
        if bool(self.certificate) != bool(self.key) or (self.client_ca and not self.key):
            raise ValueError("TLS needs both --certificate and --key")
        return self
