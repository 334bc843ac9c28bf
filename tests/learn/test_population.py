from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from barsmith import open_market
from barsmith.learn import Learner, Population, Regularizer, Update
from barsmith.learn.recipe import Recipe
from barsmith.learn.train_step import TrainStep
from barsmith.learn.training import new_session
from barsmith_td3.td3 import TD3Agent

CPU = torch.device("cpu")


class Regression(Learner):
    def __init__(self, seed, branching):
        super().__init__()
        torch.manual_seed(seed)
        self.layers, self.branching = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), branching

    def updates(self):
        return [Update(self.loss, [self.layers], 0.01)]

    def loss(self, batch):
        error = (self.layers(batch) - batch[:, :1]).square().mean()
        return error * 0 if self.branching and error < 0 else error  # an `if` on a value cannot be stacked


@pytest.mark.parametrize("members", [1, 2])
def test_stored_members_never_overwrite_the_regularizer_that_they_share(members):
    def population(fitted):
        regularizer, learners = Regularizer(None, None), [Regression(seed, False) for seed in range(members)]
        regularizer.register_buffer("fitted", torch.tensor(fitted))
        for learner in learners:
            learner.regularizer = regularizer
        return Population(learners, CPU)

    later = population(fitted=2.0)
    later.load(population(fitted=1.0).state())
    assert later.first.regularizer.fitted == 2


@pytest.mark.parametrize(("members", "branching"), [(1, False), (3, False), (3, True)])
def test_each_member_learns_as_it_would_alone_under_torchs_adam(members, branching):
    batch = torch.linspace(-1, 1, 30).reshape(10, 3)
    population = Population([Regression(seed, branching) for seed in range(members)], CPU)
    step = TrainStep(population, lambda generator: batch, seed=0)
    for number in range(20):
        step(number)
    for seed, member in enumerate(population.members):
        alone = Regression(seed, branching)
        adam = torch.optim.Adam(alone.parameters(), 0.01)
        for _ in range(20):
            adam.zero_grad()
            alone.loss(batch).backward()
            adam.step()
        torch.testing.assert_close(member.state_dict(), alone.state_dict(), atol=1e-5, rtol=1e-4)


@pytest.fixture
def td3(bars):
    session = new_session(
        Recipe.resolve("td3", {"members": 1, "validation_folds": 1, "sparsity": 0, "tau": 0.25}),
        open_market(bars[:900]),
        "cpu",
    )
    population = Population([TD3Agent(session.config, session, 0)], CPU)
    with torch.no_grad():
        session.experience.refresh(population, 0, np.random.default_rng(0))
    return population, session


def test_td3_delays_the_actor_and_moves_targets_softly(td3):
    population, session = td3
    step, states = TrainStep(population, session.experience.sample, 0), [population.state()]
    for number in range(2):
        step(number)
        states.append(population.state())
    actor, critic = "actor.layers.0.weight", "critics.layers.weights.0"

    def moved(name):
        return [not torch.equal(a[name], b[name]) for a, b in pairwise(states)]

    assert moved(f"live.{critic}") == [True, True]
    assert moved(f"live.{actor}") == moved(f"target.{critic}") == [False, True]
    torch.testing.assert_close(
        states[2][f"target.{actor}"], states[0][f"target.{actor}"].lerp(states[2][f"live.{actor}"], 0.25)
    )
    assert not torch.equal(*states[2][f"live.{critic}"][0])


def test_td3_aims_at_the_lower_critic_of_a_smoothed_action(td3):
    population, session = td3
    agent, batch, asked = population.first, session.experience.sample(torch.Generator()), []
    agent.target.actor.forward = lambda market, account: torch.zeros(len(market), 6)
    agent.target.critics.forward = lambda market, account, action: (
        asked.append(action) or torch.tensor([5.0, 2.0])[:, None, None]
    )
    agent.live.critics.forward = lambda *_: torch.zeros(2, len(batch.reward), 1)
    loss, risk = agent.critic_loss(batch), 0.15 * session.data.sizing.exposure(asked[0]).square()
    wanted = batch.reward / session.reward_unit + 0.95 * (2.0 - risk)
    assert loss.item() == pytest.approx(wanted.square().mean().item(), rel=1e-5)
    assert asked[0].abs().max() == 0.5 and asked[0].std().item() == pytest.approx(0.2, abs=0.02)


def test_experience_stays_in_the_training_bars_and_skips_the_rollover(td3):
    _, session = td3
    now, later = session.experience.rows.numpy()
    hours = session.data.market.bars.times[session.data.market.first + now] // 3600 % 24
    assert later.max() < session.training_rows and set(hours) == set(range(2, 24))
    assert set(later - now) <= {0, 1, 2, 3} and ((later - now == 3) == (hours == 23)).mean() > 0.99
    assert session.observations[: session.training_rows].mean(0).abs().max() < 0.02
