"""The hooks that plugins implement. They only register names; behaviour lives in ordinary classes."""

from typing import TYPE_CHECKING, Any, Protocol

import pluggy

if TYPE_CHECKING:  # pydantic is slow to import
    from barsmith.core.config import Config

hookimpl = pluggy.HookimplMarker("barsmith")
hookspec = pluggy.HookspecMarker("barsmith")


class Register(Protocol):
    def __call__(
        self, name: str, target: Any, *, config: "type[Config] | None" = None, help: str = ""
    ) -> None:
        """Offer `target` under `name`.

        `target` is a class, or better "module:Class", which is imported only when used. `config` lists
        its settings. A plugin that builds on others names them in a module-level `requires` list.
        """


@hookspec
def register_trainers(register: Register) -> None:
    """Algorithms for `barsmith train NAME`; see `barsmith.learn.Trainer`."""


@hookspec
def register_encoders(register: Register) -> None:
    """Networks for `--encoder NAME`: an `nn.Module` built as `Encoder(config, layout)`."""


@hookspec
def register_regularizers(register: Register) -> None:
    """Additions to an actor's loss for `--regularizer NAME`; see `barsmith.learn.Regularizer`."""


@hookspec
def register_features(register: Register) -> None:
    """Inputs for `--set features=...`; see `barsmith.policy.Feature`."""


@hookspec
def register_rewards(register: Register) -> None:
    """Rewards for `--reward NAME`; see `barsmith.sim.Reward`."""


@hookspec
def register_sources(register: Register) -> None:
    """Sources of experience for `barsmith collect NAME`; see `barsmith.sim.Source`."""


@hookspec
def register_commands(register: Register) -> None:
    """click commands for `barsmith NAME`."""
