import numpy as np
import pytest
import torch

import barsmith
from barsmith import open_market, simulated_bars
from barsmith.learn import Population
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith_msfformer.agent import CrossAttention, Episodes, MSFformerAgent
from tests.plugins.msfformer.test_encoder import SMALL, train


@pytest.fixture(scope="module")
def played(bars):
    """An agent, and the round of experience that it has collected."""
    recipe = Recipe.resolve(
        "msfformer", SMALL | {"encoder.steps": 1, "cloning": 1000, "validation": 0, "forecast": False}
    )
    session = new_session(recipe, open_market(bars[:900]), "cpu")
    episodes = Episodes(session.experience, session.folds)
    agent = MSFformerAgent(session.config, session, 0, episodes.profitable)
    with torch.no_grad():
        episodes.refresh(Population([agent], session.device), 0, np.random.default_rng(0))
    return agent, episodes


def test_cross_attention_is_scaled_dot_product_attention():
    attention, asker, market = CrossAttention(10, 32, 4), torch.randn(5, 10), torch.randn(5, 32)
    tokens = market.view(5, 4, 8)
    expected = torch.nn.functional.scaled_dot_product_attention(
        attention.query(asker).view(5, 4, 8), tokens, tokens, attn_mask=attention.positions[..., 0]
    )
    torch.testing.assert_close(attention(asker, market), expected.flatten(1))


def test_only_steps_of_profitable_episodes_are_marked(played):
    _, episodes = played
    outcomes = set()
    for number in range(20):
        steps = (episodes.numbers == number).nonzero().flatten()
        episode = episodes.source.batch(steps, steps * 0)
        chained = (episode.next_account[:-1] == episode.account[1:]).all(1)
        assert (~chained).sum() <= 1  # an episode that reaches the last bar starts again from the first
        outcomes.add(made_money := bool(episodes.source.total_rewards[steps].sum() > 0))
        assert episodes.profitable[0, steps].tolist() == [made_money] * len(steps)
    assert outcomes == {True, False}
    assert not episodes.profitable[0, episodes.numbers < 0].any()


def test_the_actor_is_drawn_towards_profitable_episodes_alone(played):
    agent, episodes = played
    batch = episodes.source.batch(torch.arange(2000), torch.tensor(0))
    action = torch.zeros(2000, 6, requires_grad=True)
    loss = agent.actor_objective(batch, agent.live.encoder(batch.observation), action)
    pull, marked = -torch.autograd.grad(loss, action)[0], episodes.profitable[0, :2000].bool()
    assert torch.cosine_similarity(pull[marked], batch.action[marked]).min() > 0.99
    assert 0 < pull[~marked].abs().max() < pull[marked].abs().max() / 100  # the critic's gradient remains


def test_the_actor_is_stochastic_in_training_and_trades_its_mean(played):
    agent, episodes = played
    batch = episodes.source.batch(torch.arange(64), torch.tensor(0))  # imagined, so nothing is cloned
    assert agent.actor_loss(batch) != agent.actor_loss(batch)
    assert torch.equal(*(agent.decide(batch.observation, batch.account) for _ in range(2)))


def test_it_trades_a_planted_edge_from_the_hidden_state_alone():
    bars, costs = simulated_bars(7000, strength=0.4), {"spread": 2, "commission": 0, "swap": 0}
    settings = {"encoder.steps": 150, "encoder.recent": 0, "features": "candle", "min_evidence": 2.5}
    model = train(bars[:5000], "edge", "msfformer", settings, steps=500, **costs)
    assert barsmith.backtest(model, bars[5000:], **costs).figures["sharpe"] > 10


def test_it_learns_from_a_dataset_with_spot(bars, tmp_path):
    barsmith.collect("random", bars[:900], out=(dataset := tmp_path / "random.parquet"))
    model = train(bars[:900], "offline", "msfformer", dataset=str(dataset), regularizer="spot")
    assert 0 <= model.predict(bars).support[0] <= 1
    assert model.version.manifest.provenance.training["dataset"]["trained_on"] > 100
