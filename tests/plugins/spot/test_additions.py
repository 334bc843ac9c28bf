import numpy as np
import pytest
import torch

from barsmith.learn import NeighbourTargets, States, Transitions, nearest, neighbours
from barsmith.learn.data import Sampler
from barsmith_spot.buffers import Prioritised, diversity, episode_weights, novelty
from barsmith_spot.cagrad import SplitCritics, cagrad, split_reward
from tests.plugins.spot.test_spot import same_weights


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_every_addition_changes_what_is_learned(trained, dataset):
    small = {"neighbour_pool": 256, "regularizer.steps": 1}
    plain, pooled = (
        trained(small | each, steps=4, dataset=dataset) for each in ({}, {"neighbour_reward": 0.5})
    )
    assert not same_weights(plain, pooled)
    for key, value in {"priority": True, "split_reward": True, "regularizer.threshold": 0.9}.items():
        assert not same_weights(plain, trained(small | {key: value}, steps=4, dataset=dataset)), key
    for key in ("neighbour_action", "novelty", "latent_entropy"):
        assert not same_weights(
            pooled, trained(small | {"neighbour_reward": 0.5, key: 1}, steps=4, dataset=dataset)
        ), key


def test_the_actor_waits_for_its_critics(trained, dataset):
    def actor(limit, steps):
        settings = {
            "forecast": False,
            "max_critic_error": limit,
            "regularizer.weight": 0,
            "regularizer.steps": 1,
        }
        return (
            trained(settings, steps=steps, dataset=dataset)
            .results()
            .weights["policy"]["live.actor.layers.0.weight"]
        )

    untrained = actor(0.9, steps=1)
    assert torch.equal(actor(0.9, steps=6), untrained)
    assert not torch.equal(actor(0.9, steps=40), untrained)


def test_the_threshold_spares_likely_actions(session, dataset):
    made = session({"regularizer.threshold": 0.8, "regularizer.steps": 50}, dataset=dataset)
    batch = made.experience.batch(torch.arange(1000), torch.ones(1000).long())
    action = batch.action.clone().requires_grad_()
    made.regularizer(batch, action).backward()
    assert 0.05 < action.grad.any(1).float().mean() < 0.6


def test_priority_draws_episodes_by_their_return(session, dataset):
    made = session({"validation": 0, "forecast": False}, dataset=dataset)
    logged = made.experience
    data = Prioritised(logged)
    data.batch_size = 50_000
    sampler = Sampler(data, made.folds, 1, made.device)
    sampler.refresh()
    episodes = logged.episodes.unique()
    returns = logged.episodes.bincount(logged.total_rewards)[episodes]
    shares = logged.episodes[sampler(torch.Generator()).index].bincount(minlength=60)[episodes] / 50_000
    weights = episode_weights(returns)
    assert (weights[returns.argsort()].diff() >= 0).all() and weights.min() > 0
    torch.testing.assert_close(shares, weights / weights.sum(), atol=0.005, rtol=0)
    assert episode_weights(torch.zeros(3)).tolist() == [1, 1, 1]


def test_the_search_is_exact_across_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "POINTS_AT_ONCE", 5)
    monkeypatch.setattr(neighbours, "QUERIES_AT_ONCE", 16)
    queries, points = torch.randn(40, 8), torch.randn(103, 8)
    torch.testing.assert_close(
        nearest(queries, points, 7), tuple(torch.cdist(queries, points).topk(7, largest=False))
    )


def test_neighbours_smooth_rewards_and_point_to_the_action_that_paid(session):
    source = Transitions(States(torch.tensor([[[-3.0], [3.0]]])), 2000, 500)
    source.rows[:] = torch.arange(2000) % 2
    size, state = torch.randn(2000).sign(), 2.0 * source.rows[0] - 1
    source.values[:, 10], source.values[:, 16] = size, size * state + torch.randn(2000)
    source.values[:, :10] = 0.05 * torch.randn(2000, 10)
    targets = NeighbourTargets(source, session({"validation": 0, "forecast": False}), actions=True)
    targets.refresh(None, 0, np.random.default_rng(0))
    pool = targets.batch(torch.arange(2000), torch.tensor(0))
    better = pool.observation[:, 0].sign()
    assert (pool.reward[:, 0] - better * pool.action[:, 0]).std() < 0.5
    assert (targets.actions[:, 0] * better).mean() > 0.3


def test_diversity_and_novelty():
    assert diversity(torch.stack([torch.eye(4), torch.ones(4, 4)])).tolist() == pytest.approx(
        [1, 0.5], abs=1e-5
    )
    crowded, scattered = novelty(torch.cat([5 + 0.01 * torch.randn(50, 8), torch.randn(50, 8)]), 7).chunk(2)
    assert crowded.max() < scattered.min()


def test_cagrad_solves_its_problem():
    angles = torch.linspace(0, 2 * torch.pi, 20_000)
    for gradients in torch.randn(20, 2, 2):
        mean, found = gradients.mean(0), cagrad(gradients, 0.5) * 1.25
        circle = mean + 0.5 * mean.norm() * torch.stack([angles.cos(), angles.sin()], 1)
        assert float((gradients @ found).min()) == pytest.approx(
            float((circle @ gradients.T).amin(1).max()), abs=2e-3
        )


def test_the_parts_add_up(session, dataset):
    made = session(dataset=dataset)
    batch, critics = (
        made.experience.batch(torch.arange(50), torch.tensor(0)),
        SplitCritics(3, [8], made.data.sizing, c=0),
    )
    torch.testing.assert_close(split_reward(batch).reward.sum(1, keepdim=True), batch.reward)
    market, action = torch.randn(50, 3), batch.action.clone().requires_grad_()
    values = (
        critics.first(market, batch.account, action)[0],
        critics(market, batch.account, action)[:1].sum(2, True),
    )
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), action) for value in values))
