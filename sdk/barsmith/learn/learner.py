"""What an algorithm's author writes: one member, as a plain module with losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from barsmith.policy.policy import Policy
from barsmith.policy.window import Window

if TYPE_CHECKING:
    from barsmith.learn.experience import Batch
    from barsmith.learn.session import Session


class Trainer:
    """Subclass it and define `train`. On `--resume` it runs again from the top, and finished stages load."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def train(self, session: "Session") -> Policy:
        raise NotImplementedError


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
    no `.item()`, no `if` on a value, and randomness from a `Noise`. Others work too, one by one."""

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
    """A random generator of its own, seeded from its attribute's path, so one part never shifts another's."""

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
    """How familiar a state and action are, in a policy's two halves."""

    def encode(self, observation: Tensor, bars: Window) -> Tensor:
        raise NotImplementedError

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        """[accounts], from 0 to 1."""
        raise NotImplementedError


class Regularizer(nn.Module):
    """Subclass it and define `forward`. It is built once and shared by the members, and may fit stages of
    its own through the session."""

    def __init__(self, config: Any, session: "Session") -> None:
        super().__init__()
        self.config = config

    def forward(self, batch: "Batch", action: Tensor) -> Tensor:
        """One number, added to the loss of the actor that chose `action` for this batch."""
        raise NotImplementedError

    def begin_round(self, step: int) -> None:
        """As `Learner.begin_round`."""

    def support(self) -> Support | None:
        """The artifact's support score, if this part can give one."""
        return None
