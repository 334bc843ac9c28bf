"""What an algorithm's author writes: one member, as a plain module with losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from barsmith.policy.window import Window
from barsmith.sim.rollouts import Batch


@dataclass(frozen=True)
class Update:
    """One Adam step on a loss."""

    loss: Callable[[Any], Tensor]
    """A method of the learner that takes a batch and gives one number."""
    trains: Sequence[nn.Module]
    learning_rate: float | Callable[[int], float]
    """A constant, or a function of the step."""
    every: int = 1
    targets: Sequence[tuple[nn.Module, nn.Module]] = ()
    """Pairs of (target, live) networks. After the step, each target moves `tau` of the way."""
    tau: float = 0.005
    weight_decay: float = 0.0


class Learner(nn.Module):
    """One member of a population. Members run as one batched module, so losses should be tensor code:
    no `.item()`, no `if` on a value, and randomness from a `Noise`. Other losses are only slower."""

    def updates(self) -> Sequence[Update]:
        raise NotImplementedError

    def begin_round(self, step: int) -> None:
        """Called before each round of updates. Change buffers in place here, to follow a schedule."""
        for part in self.children():
            if scheduled := getattr(part, "begin_round", None):
                scheduled(step)

    def forward(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)


class Agent(Learner):
    """A learner that trades. It has the two halves of a policy, over observations."""

    extras: Sequence[str] = ()
    """Names of the values that `explain` gives. The artifact reports those of its best member."""

    def encode(self, observation: Tensor) -> Tensor:
        raise NotImplementedError

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        raise NotImplementedError

    def explain(self, market: Tensor, account: Tensor) -> Tensor:
        raise NotImplementedError

    def decide(self, observation: Tensor, account: Tensor) -> Tensor:
        return self.act(self.encode(observation), account)


class Noise(nn.Module):
    """A separate random generator, seeded from its attribute's path, so parts do not affect each other."""

    generator: torch.Generator | None = None

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self._device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self._device)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Noise":
        return Noise()  # a copy is another part, and gets a generator of its own

    @property
    def _device(self) -> torch.device | None:
        return self.generator.device if self.generator else None


class Support(nn.Module):
    """The support score: how familiar a state and an action are. It has the two halves of a policy."""

    def encode(self, observation: Tensor, bars: Window) -> Tensor:
        raise NotImplementedError

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        """[accounts], from 0 to 1."""
        raise NotImplementedError


class Regularizer(nn.Module):
    """Subclass it and define `forward`. It is built once and shared by the members, and may fit stages of
    its own through the session."""

    def __init__(self, config: Any, session: Any) -> None:
        super().__init__()
        self.config = config

    def forward(self, batch: Batch, action: Tensor) -> Tensor:
        """One number, added to the loss of the actor that chose `action` for this batch."""
        raise NotImplementedError

    def begin_round(self, step: int) -> None:
        """As `Learner.begin_round`."""

    def support(self) -> Support | None:
        """The artifact's support score, if this part can give one."""
        return None
