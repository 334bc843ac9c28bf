from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

import barsmith
from barsmith.learn import TradingEnv, TradingVectorEnv


def test_passes_gymnasiums_checker(bars):
    check_env(TradingEnv(bars[:900], episode_steps=50), skip_render_check=True)


def test_the_vector_environment_behaves_as_gymnasiums_own_over_checked_ones(bars):
    """Episodes as long as the bars all start on the first, so the two can be compared across restarts."""
    options = {"episode_steps": 1000}
    ours = TradingVectorEnv(bars[:480], 3, **options)
    theirs = SyncVectorEnv([lambda: TradingEnv(ours.session, **options)] * 3)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert (ours.reset(seed=0)[0] == theirs.reset(seed=0)[0]).all()
    ours.action_space.seed(0)
    ends = 0
    for _ in range(200):
        actions = ours.action_space.sample()
        mine, reference = ours.step(actions), theirs.step(actions)
        assert mine[0] in ours.observation_space
        for a, b in zip(mine[:4], reference[:4], strict=True):
            assert np.allclose(a, b, atol=1e-5)
        ends += mine[3].sum()
    assert ends == 3


def test_a_published_actor_earns_in_a_backtest_what_it_earned_in_the_environment(bars):
    env = TradingEnv(bars[:600], episode_steps=1000)
    torch.manual_seed(0)
    actor = torch.nn.Sequential(torch.nn.Linear(env.observation_space.shape[0], 6), torch.nn.Tanh())
    (observation, _), growth, over = env.reset(seed=0), 1.0, False
    while not over:
        observation, reward, _, over, _ = env.step(actor(torch.tensor(observation)).detach().numpy())
        growth *= 1 + 0.01 * reward
    traded = env.session.data.environment().simulator.market
    result = barsmith.backtest(env.publish(actor, "mine"), traded)
    assert result.figures["trades"] > 50
    assert 1 + result.figures["net_profit"] / traded.terms.deposit == pytest.approx(growth, abs=1e-4)


@pytest.mark.parametrize("sizing", [{}, {"both_sides": True}, {"mode": "absolute"}])
def test_it_sizes_orders_as_training_does(bars, sizing):
    env = TradingVectorEnv(bars, 7, settings={"sizing": sizing})
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        action, ours = torch.from_numpy(env.action_space.sample()), env._env.state()
        trainings = replace(ours, sizing=env.session.data.sizing)
        np.testing.assert_allclose(ours.orders(action), trainings.orders(action), rtol=1e-7)
        torch.testing.assert_close(ours.account, trainings.account)
        env.step(action.numpy())
    assert ours.account.any()
