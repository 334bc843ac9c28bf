"""Features, encoders, sizing and the policy that joins them."""

from typing import TYPE_CHECKING

from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith.policy.averages import Average as Average
    from barsmith.policy.encoders import SparseMlp as SparseMlp
    from barsmith.policy.encoders import penalty_of as penalty_of
    from barsmith.policy.features import Feature as Feature
    from barsmith.policy.networks import TwinMlp as TwinMlp
    from barsmith.policy.networks import mlp as mlp
    from barsmith.policy.observer import Layout as Layout
    from barsmith.policy.observer import Observer as Observer
    from barsmith.policy.policy import Observing as Observing
    from barsmith.policy.policy import Policy as Policy
    from barsmith.policy.settings import Listed as Listed
    from barsmith.policy.settings import SizingConfig as SizingConfig
    from barsmith.policy.settings import Widths as Widths
    from barsmith.policy.sizing import ACCOUNT_SIZE as ACCOUNT_SIZE
    from barsmith.policy.sizing import ACTION_SIZE as ACTION_SIZE
    from barsmith.policy.sizing import Sizing as Sizing
    from barsmith.policy.sizing import action_for as action_for
    from barsmith.policy.sizing import position_of as position_of
    from barsmith.policy.window import Window as Window
else:
    __getattr__, __dir__, __all__ = exports(__name__)
