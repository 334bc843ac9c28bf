import math

import numpy as np
import pytest
import torch

from barsmith import open_market
from barsmith.learn import Population, Stage
from barsmith.learn.recipe import Recipe
from barsmith.learn.training import new_session
from barsmith.policy import action_for
from barsmith.sim import rollout
from barsmith_cic.discovery import REST_BONUS, Discovery, entropy
from barsmith_cic.evaluation import evaluate_skills
from barsmith_cic.networks import POSITION_STATE_SIZE, Contrast
from barsmith_cic.rollouts import SkillRollouts, position_change
from barsmith_cic.settings import SkillsConfig
from tests.plugins.cic.runs import SMALL, SPLIT, TERMS, evaluation_of


@pytest.fixture(scope="module")
def session(bars):
    return new_session(Recipe.resolve("cic", SMALL), open_market(bars[:SPLIT], **TERMS), "cpu")


@pytest.fixture(scope="module")
def rollouts(session):
    rollouts = SkillRollouts(SkillsConfig(), session)
    with torch.no_grad():
        rollouts.refresh(Population([learner(session)], session.device), 0, np.random.default_rng(0))
    return rollouts


def learner(session, **settings):
    torch.manual_seed(0)
    return Discovery(SkillsConfig(**settings), session)


def test_held_out_transitions_identify_their_skill(trained, session):
    after, before = evaluation_of(trained), evaluate_skills(learner(session), session)
    assert after.identified >= 10 * after.chance > before.identified
    assert after.identified_shuffled == pytest.approx(after.chance, rel=0.3)
    assert not after.collapse
    assert before.collapse


def test_skills_cover_directions_and_holding_times(trained):
    found = evaluation_of(trained)
    assert min(found.kinds["long"], found.kinds["short"]) >= 10
    assert found.kinds["flat"] >= 4
    shortest, longest = found.holding_range
    assert shortest < 5 < 30 < longest


def test_the_evaluation_measures_a_known_behaviour(session):
    known = learner(session)

    def behave(market, account, skill):
        """Long at the nearest stop, flat, or a sell that is closed on the next bar."""
        position = torch.where(skill[:, :1] > 0.3, 0.5, torch.where(skill[:, :1] > -0.3, 0.0, -1.0))
        return action_for(position * (account[:, 5:6] == 0), take_profit=1, stop_loss=-1)

    known.skills.forward = behave
    for profile in evaluate_skills(known, session).profiles:
        if profile.skill[0] > 0.31:
            assert (profile.kind, profile.long, profile.net_exposure) == ("long", 1, 0.5)
            assert (profile.stop_loss, profile.take_profit) == (2, 12)
            assert 5 < profile.holding < 60
        elif profile.skill[0] < -0.31:
            assert (profile.kind, profile.holding) == ("short", pytest.approx(1, abs=0.15))
            assert profile.short == pytest.approx(0.5, abs=0.05)
        elif abs(profile.skill[0]) < 0.29:
            assert (profile.kind, profile.holding) == ("flat", None)


def test_a_transition_leaves_out_the_move_of_the_price(session):
    env = session.data.environment()
    env.reset(env.rows_at(np.arange(50) / 50))
    (step,) = rollout(env, lambda state: action_for(torch.ones(50), take_profit=1, stop_loss=1), 1)
    held = step.after.account[:, 0] > 0  # none opens in the rollover
    assert step.after.account[held, 4].std() > 0.05  # the distance to the stop, as the next decision sees it
    assert position_change(step)[held, 1, :4].std(0).max() < 0.02


def test_entropy_is_the_distance_to_the_nearest_others():
    points = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
    for row, found in enumerate(entropy(points, candidates=20, nearest=5)):
        others = sorted(float((points[row] - points[other]).norm()) for other in range(20) if other != row)
        assert float(found) == pytest.approx(math.log1p(np.mean(others[:5])), abs=1e-4)


def test_the_contrastive_loss_has_negatives():
    """Embeddings that agree on every pair, by being constant, do no better than chance."""
    contrast = Contrast(SkillsConfig())
    for network in (contrast.transition, contrast.skill):
        torch.nn.init.zeros_(network[-1].weight)
        torch.nn.init.ones_(network[-1].bias)
    loss = contrast(torch.randn(64, 2, POSITION_STATE_SIZE), torch.randn(64, 4))
    assert loss.item() == pytest.approx(math.log(64))


@torch.no_grad()
def test_each_setting_adds_its_own_term_to_the_reward(session, rollouts):
    batch = rollouts.sample(torch.Generator().manual_seed(0))

    def reward(**settings):
        one = learner(session, **{"entropy_weight": 0, "contrast_weight": 0, "resting": 0} | settings)
        return (one.rewards(batch) * one.reward_weights(batch.skill)).sum(1, keepdim=True)

    plain = learner(session)
    keys, random = (
        plain.contrast.keys(batch.transition),
        plain.random_embedding(batch.transition.flatten(1)),
    )
    cosine = torch.cosine_similarity(keys, plain.contrast.skill(batch.skill))[:, None]
    assert 0 < batch.idle.mean() < 1
    torch.testing.assert_close(reward(idle_penalty=2), -2 * batch.idle)
    torch.testing.assert_close(reward(resting=0.5), REST_BONUS * batch.idle * (batch.skill[:, :1] < 0))
    torch.testing.assert_close(reward(contrast_weight=3), 3 * cosine)
    torch.testing.assert_close(reward(entropy_weight=1), entropy(keys, 128, 12))
    torch.testing.assert_close(reward(entropy_weight=1, embedding="random"), entropy(random, 128, 12))


def test_the_random_embedding_stays_frozen(session, rollouts):
    start = learner(session, embedding="random")
    end = session.fit(Stage("skills", lambda _: learner(session, embedding="random"), rollouts, 4))
    for name, weights in end.population.first.state_dict().items():
        if name.startswith(("random_embedding", "contrast", "skills.actor")):
            assert torch.equal(weights, start.state_dict()[name]) == name.startswith("random"), name


def test_rollouts_stay_on_the_training_bars_and_draw_many_skills(session, rollouts):
    assert rollouts.rows.max() < session.training_rows
    assert len(rollouts.values[0, :, :4].unique(dim=0)) > 1000
