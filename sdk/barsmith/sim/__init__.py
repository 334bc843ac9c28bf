"""The account simulator, rewards, and collected experience."""

from typing import TYPE_CHECKING

from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith.sim.dataset import Dataset as Dataset
    from barsmith.sim.dataset import merge_datasets as merge_datasets
    from barsmith.sim.rewards import Outcome as Outcome
    from barsmith.sim.rewards import Reward as Reward
    from barsmith.sim.settings import SourceConfig as SourceConfig
    from barsmith.sim.simulator import Simulator as Simulator
    from barsmith.sim.sources import Source as Source
    from barsmith.sim.sources import random_actions as random_actions
else:
    __getattr__, __dir__, __all__ = exports(__name__)
