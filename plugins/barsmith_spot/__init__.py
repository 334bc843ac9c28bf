"""SPOT (Wu, Wu, Qiu, Wang and Long, 2022) as a Barsmith plugin."""

from barsmith import Register, hookimpl
from barsmith_spot.settings import NoveltyConfig, PenaltyConfig, SpotConfig

requires = ["td3"]


@hookimpl
def register_trainers(register: Register) -> None:
    summary = "TD3 that stays within what its experience supports."
    register("spot", "barsmith_spot.spot:Spot", config=SpotConfig, help=summary)


@hookimpl
def register_regularizers(register: Register) -> None:
    summary = "A penalty on unlikely actions, and the support score."
    register("spot", "barsmith_spot.penalty:DensityPenalty", config=PenaltyConfig, help=summary)


@hookimpl
def register_sources(register: Register) -> None:
    summary = "A search for what has not been tried."
    register("exorl", "barsmith_spot.exorl:NoveltySearch", config=NoveltyConfig, help=summary)
