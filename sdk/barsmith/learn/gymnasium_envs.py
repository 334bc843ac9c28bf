"""The simulator as Gymnasium environments, for trainers from other libraries.

An observation is the standardised features and then the account's; an action is the six numbers.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from barsmith.core.errors import InputError
from barsmith.learn.recipe import Recipe
from barsmith.learn.session import Session
from barsmith.learn.settings import TrainerConfig
from barsmith.policy.columns import ACCOUNT_SIZE, ACTION_SIZE
from barsmith.policy.observer import CLIP, Observer
from barsmith.policy.policy import Policy
from barsmith.policy.window import Window
from barsmith.readers.markets import open_market
from barsmith.registry.model import Model
from barsmith.registry.publishing import register
from barsmith.sim.environment import Step
from barsmith.sim.exported_sizing import ExportedSizing
from barsmith.sim.rewards import EquityReward
from barsmith.sim.settings import EquityRewardConfig

try:
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space
except ImportError:
    raise InputError("The Gymnasium environments need `pip install gymnasium`.") from None

Floats = NDArray[np.float32]


class EnvironmentConfig(TrainerConfig):
    default_parts: ClassVar[dict[str, str | None]] = {"reward": "equity"}


class ActorPolicy(Policy):
    def __init__(self, observer: Observer, actor: nn.Module) -> None:
        super().__init__()
        self.observer, self.actor = observer, actor

    def encode(self, bars: Window) -> Tensor:
        return self.observer(bars)

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        return self.actor(torch.cat([market, account], dim=1))


class Episodes:
    """What the single and the vector environment share."""

    single_observation_space: gymnasium.Space[Any]
    single_action_space: gymnasium.Space[Any]

    def __init__(
        self,
        bars: Any,
        count: int,
        *,
        settings: Mapping[str, Any] | None = None,
        reward: str | None = None,
        episode_steps: int = 512,
        validation: bool = False,
        **options: Any,
    ) -> None:
        """`bars` is a trainer's session, or anything that `train` takes, with its `settings` and `options`.

        Episodes start at random on the training bars, or on the validation bars that follow them.
        """
        if not isinstance(bars, Session):
            recipe = Recipe.without_trainer("gymnasium", settings, EnvironmentConfig, reward=reward)
            bars = Session(recipe, open_market(bars, **options), torch.device("cpu"))
        self.session, self._count, self._episode_steps = bars, count, episode_steps
        self._env, self._observations = bars.data.environment(validation), bars.observations.cpu().numpy()
        self._env.sizing = ExportedSizing(bars.config.sizing)
        chosen = bars.recipe.parts.get("reward")
        self._reward = chosen.build() if chosen else EquityReward(EquityRewardConfig())
        self._steps = np.zeros(count, np.int64)
        self._env.reset(np.full(count, self._env.first_row))
        self._state = self._env.state()
        self.single_observation_space = gymnasium.spaces.Box(
            -CLIP, CLIP, (self._observations.shape[1] + ACCOUNT_SIZE,)
        )
        self.single_action_space = gymnasium.spaces.Box(-1, 1, (ACTION_SIZE,))

    def policy(self, actor: nn.Module) -> Policy:
        """The policy of a torch module that maps this environment's observations to its actions."""
        return ActorPolicy(self.session.observer, actor)

    def publish(self, actor: nn.Module, name: str) -> Model:
        """Export that policy and register it as the next version of `name`."""
        session = self.session
        return register(
            session.export(self.policy(actor)), name, session.data.market, recipe=session.recipe.dump()
        )

    def _restart(self, which: NDArray[np.int64], rng: np.random.Generator) -> None:
        env = self._env
        rows = rng.integers(
            env.first_row, max(env.first_row + 1, env.stop_row - self._episode_steps), len(which)
        )
        env.restart(which, env.next_decision(rows))
        self._steps[which], self._state = 0, env.state()

    def _advance(self, actions: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """Rewards, terminations and truncations. Bars in the rollover pass without a decision.

        A reward covers all of them, since other libraries add rewards up and report that as the return.
        """
        action = torch.from_numpy(np.array(actions, np.float32).reshape(self._count, ACTION_SIZE))
        before, self._state = self._state, self._env.step(self._state.orders(action))
        outcome = Step(before, action, self._state).outcome
        self._steps += 1
        truncated = self._env.simulator.finished | (self._steps >= self._episode_steps)
        return self._reward(outcome), ~outcome.alive, truncated

    def _observe(self) -> Floats:
        return np.concatenate([self._observations[self._state.rows], self._state.account.numpy()], axis=1)


class TradingEnv(Episodes, gymnasium.Env[Floats, Floats]):
    def __init__(self, bars: Any, **options: Any) -> None:
        super().__init__(bars, 1, **options)
        self.observation_space, self.action_space = self.single_observation_space, self.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._restart(np.arange(1), self.np_random)
        return self._observe()[0], {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        rewards, terminated, truncated = self._advance(action)
        return self._observe()[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), {}


class TradingVectorEnv(Episodes, VectorEnv[Floats, Floats, Any]):
    """Many episodes in one compiled step. One that has ended restarts on the next."""

    def __init__(self, bars: Any, num_envs: int = 16, **options: Any) -> None:
        super().__init__(bars, num_envs, **options)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._ended = np.empty(0, np.int64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._restart(np.arange(self.num_envs), self.np_random)
        self._ended = np.empty(0, np.int64)
        return self._observe(), {}

    def step(self, actions: Floats) -> tuple[Floats, Any, Any, Any, dict[str, Any]]:
        rewards, terminated, truncated = self._advance(actions)
        if len(self._ended):
            self._restart(self._ended, self.np_random)
            rewards[self._ended], terminated[self._ended], truncated[self._ended] = 0, False, False
        self._ended = np.flatnonzero(terminated | truncated)
        return self._observe(), rewards, terminated, truncated, {}
