"""TD3+BC (Fujimoto and Gu, 2021). Use it with `train td3 --regularizer bc --dataset DATASET`."""

from typing import ClassVar

from barsmith import Config, hookimpl
from barsmith.learn import Regularizer


class Settings(Config):
    trainer_defaults: ClassVar = {"normalize_q": True, "shared_encoder": False}
    alpha: float = 2.5
    """How much the critic counts beside the logged actions."""


class Cloning(Regularizer):
    def forward(self, batch, action):
        return (action - batch.action).square().mean() / self.config.alpha


@hookimpl
def register_regularizers(register):
    register("bc", Cloning, config=Settings, help="Keeps the actor near the logged actions.")
