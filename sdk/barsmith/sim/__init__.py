"""The account simulator, rewards, and collected experience."""

from typing import TYPE_CHECKING

from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith.sim.rewards import Outcome as Outcome
    from barsmith.sim.rewards import Reward as Reward
    from barsmith.sim.simulator import Simulator as Simulator
else:
    __getattr__, __dir__, __all__ = exports(__name__)
