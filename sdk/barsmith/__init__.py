"""Train trading strategies on your bars, export one ONNX file, serve it over gRPC."""

import os

from barsmith.core.lazy import exports

# torch's threads spin for milliseconds between operations, which makes training crawl on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

__getattr__, __dir__, __all__ = exports(__name__, __file__)
