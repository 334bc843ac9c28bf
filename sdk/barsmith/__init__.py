"""Train trading strategies on your bars, export one ONNX file, serve it over gRPC."""

import os
from typing import TYPE_CHECKING

from barsmith.lazy import exports

# torch's threads spin for milliseconds between operations, which makes training crawl on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

if TYPE_CHECKING:
    from barsmith.artifact.importing import Adapter as Adapter
    from barsmith.artifact.importing import features as features
    from barsmith.artifact.importing import import_model as import_model
    from barsmith.artifact.model import Model as Model
    from barsmith.artifact.model import load as load
    from barsmith.artifact.publishing import publish as publish
    from barsmith.artifact.registry import Registry as Registry
    from barsmith.artifact.registry import Version as Version
    from barsmith.client import AsyncClient as AsyncClient
    from barsmith.client import Client as Client
    from barsmith.config import Config as Config
    from barsmith.errors import BarsmithError as BarsmithError
    from barsmith.errors import InputError as InputError
    from barsmith.errors import TrainingError as TrainingError
    from barsmith.evaluate.backtest import backtest as backtest
    from barsmith.evaluate.tune import tune as tune
    from barsmith.evaluate.walkforward import retrain as retrain
    from barsmith.evaluate.walkforward import walkforward as walkforward
    from barsmith.hooks import Register as Register
    from barsmith.hooks import hookimpl as hookimpl
    from barsmith.learn.collecting import collect as collect
    from barsmith.learn.training import train as train
    from barsmith.market.market import Market as Market
    from barsmith.market.market import open_market as open_market
    from barsmith.market.reading import read_bars as read_bars
    from barsmith.market.simulated import simulated_bars as simulated_bars
    from barsmith.storage import write_atomically as write_atomically
else:
    __getattr__, __dir__, __all__ = exports(__name__)
