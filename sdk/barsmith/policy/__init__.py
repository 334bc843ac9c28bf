"""Features, encoders, sizing and the policy that joins them."""

from barsmith.core.lazy import exports

__getattr__, __dir__, __all__ = exports(__name__, __file__)
