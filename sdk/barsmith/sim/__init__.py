"""Feature tables, the vector environment, rewards, the rollout loop and datasets."""

from barsmith.core.lazy import exports

__getattr__, __dir__, __all__ = exports(__name__, __file__)
