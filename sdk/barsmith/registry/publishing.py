"""Registering an exported file as a new version."""

from importlib import metadata
from typing import Any

from barsmith.market.market import Market
from barsmith.registry.manifest import Provenance
from barsmith.registry.model import Model
from barsmith.registry.versions import MODEL_FILE, WEIGHTS_FILE, Registry
from barsmith.runtime.sessions import onnxruntime


def register(
    model: Model, name: str, market: Market, weights: bytes | None = None, **provenance: Any
) -> Model:
    """Make a built model the next version of `name`."""
    packages = {
        package: metadata.version(package) for package in ("barsmith", "torch", "onnx", "numpy", "numba")
    }
    origin = Provenance(
        terms=market.terms.model_dump(mode="json", exclude={"symbol"}),
        data={"source": market.bars.source, "bars": len(market), "sha256": market.fingerprint},
        packages=packages | {"onnxruntime": onnxruntime.__version__},
        **provenance,
    )
    files = {MODEL_FILE: model.content} | ({WEIGHTS_FILE: weights} if weights else {})
    model.version = Registry().publish(name, files, model.card, origin)
    return model
