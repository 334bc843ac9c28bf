"""The shared loop, populations and checkpoints, and what a trainer's author builds on."""

from barsmith.core.lazy import exports

__getattr__, __dir__, __all__ = exports(__name__, __file__)
