"""SPOT and TD3 on a narrow dataset of the classic pendulum, where actions change what happens next.

The trainers are those of `barsmith train`, with the position as the torque. Each member's last weights count.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from barsmith import open_market, simulated_bars
from barsmith.learn import Folds, Session, States, TrainingData, Transitions
from barsmith.learn.buffers import equivalent_actions
from barsmith.learn.recipe import Recipe
from barsmith.learn.torch_setup import pick_device
from barsmith.policy import ACCOUNT_SIZE, action_for
from benchmarks.harness import print_table

STEPS, EPISODES, NOISE, GAMMA = 200, 100, 0.1, 0.98
SETTINGS = {"members": 5, "hidden": "256,256", "gamma": GAMMA, "normalize_q": True, "min_evidence": 0}
SETTINGS |= {"actor_learning_rate": 3e-4, "critic_learning_rate": 1e-3}
SETTINGS |= {"sparsity": 0, "risk_aversion": 0, "sizing.max_stop": 2}  # what only markets need
PENALTY = {"weight": 5, "beta": 0.5, "warm_up": 0}  # chosen on --seeds 100


def swing(policy: Callable[[Tensor], Tensor], seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Pendulum-v1's dynamics: states, torques from -1 to 1 and rewards, each as [steps, episodes, ...]."""
    starts = torch.rand(2, EPISODES, generator=torch.Generator().manual_seed(seed)) * 2 - 1
    angle, speed, steps = starts[0] * torch.pi, starts[1], []
    for _ in range(STEPS + 1):
        state = torch.stack([angle.cos(), angle.sin(), speed / 4], dim=1)
        torque = policy(state).clamp(-1, 1)
        cost = torch.atan2(angle.sin(), angle.cos()) ** 2 + 0.1 * speed**2 + 0.004 * torque**2
        speed = (speed + 0.05 * (15 * angle.sin() + 6 * torque)).clamp(-8, 8)
        angle = angle + 0.05 * speed
        steps.append((state, torque, -cost))
    states, torques, rewards = map(torch.stack, zip(*steps, strict=True))
    return states, torques[:-1], rewards[:-1]


def logged_policy(state: Tensor) -> Tensor:
    """Swings up slowly, and catches the pendulum at the top."""
    height, angle, speed = state[:, 0], torch.atan2(state[:, 1], state[:, 0]), 4 * state[:, 2]
    lacking = 15 * (1 - height) - speed**2 / 2
    torque = torch.where(height > 0.95, -5 * angle - speed, 0.3 * (speed * lacking).tanh())
    return torque.clamp(-1, 1) + NOISE * torch.randn(len(state))


class PendulumData(TrainingData):
    reward_unit = 10.0


class PendulumSession(Session):
    def log(self) -> None:
        self.data = PendulumData(self.recipe, self.data.market, self.device)
        states, torques, rewards = swing(logged_policy, seed=2 * self.recipe.seed)
        vars(self.data)["folds"] = Folds.of(states[..., 0].numel(), states[..., 0].numel(), 1, 0)
        self.states = states.flatten(0, 1).to(self.device)
        data = self.experience = Transitions(
            States(self.states[None]), torques.numel(), self.config.batch_size
        )
        data.rows[:] = torch.arange(len(data)) + torch.tensor([[0], [EPISODES]])
        actions = torch.from_numpy(
            equivalent_actions(action_for(torques.flatten(), 0, 0).numpy(), np.random.default_rng(0))
        )
        account = torch.zeros(len(data), ACCOUNT_SIZE)
        data.values[:] = torch.cat([account, actions, rewards.reshape(-1, 1), account, account[:, :1] + 1], 1)

    def encoder(self) -> tuple[nn.Module, int]:
        return nn.Identity(), 3

    def evidence(self, population: Any, folds: Any = None) -> Any:
        return np.zeros(len(population))

    def export(self, policy: Any) -> Any:
        return None


@torch.no_grad()
def judged(agent: Any, seed: int) -> tuple[float, float, float]:
    """The mean return of fresh episodes; Q at their start, and the discounted return that followed."""
    account = torch.zeros(EPISODES, ACCOUNT_SIZE)
    states, _, rewards = swing(lambda state: agent.decide(state, account)[:, ::3].diff()[:, 0] / -2, seed)
    value = (
        agent.target.critics(states[0], account, agent.decide(states[0], account)).mean() * agent.reward_unit
    )
    return float(rewards.sum(0).mean()), float(value), float((GAMMA ** torch.arange(STEPS) @ rewards).mean())


def logged(seed: int) -> list[tuple[float, float, float]]:
    torch.manual_seed(seed)
    return [(float(swing(logged_policy, 2 * seed + 1)[2].sum(0).mean()), np.nan, np.nan)]


def trained(algorithm: str, seed: int, steps: int, device: str) -> list[tuple[float, float, float]]:
    settings = (
        SETTINGS
        | {"forecast": False, "validation_folds": 1, "shared_encoder": True}
        | ({"regularizer": PENALTY | {"steps": steps // 2}} if algorithm == "spot" else {})
    )
    recipe = Recipe.resolve(algorithm, settings, seed=seed, steps=steps, dataset="pendulum")
    session = PendulumSession(recipe, open_market(simulated_bars(1000)), pick_device(device))
    torch.manual_seed(seed)
    session.log()
    return [judged(member.cpu(), 2 * seed + 1) for member in recipe.trainer.build().train(session).members]


def cells(runs: list[list[tuple[float, float, float]]]) -> list[str]:
    total, value, real = np.array(runs).transpose(2, 0, 1)
    figures = [[total.mean()], total.mean(1), [total.min(), total.max()]]
    figures += [[each.mean()] for each in (value, real, abs(value - real))]
    return [", ".join(f"{figure:.0f}" for figure in cell).replace("nan", "") for cell in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    policies = {"the logged policy": logged} | {
        name: partial(trained, name.lower(), steps=args.steps, device=args.device) for name in ("TD3", "SPOT")
    }
    print_table(
        "Policy | Mean return | Each dataset | Range | Q | Real return | Mean gap",
        ([name, *cells([run(seed) for seed in args.seeds])] for name, run in policies.items()),
    )


if __name__ == "__main__":
    main()
