import pytest
import torch

import barsmith
from barsmith.learn import Folds, States, Transitions
from barsmith.policy import Sizing, SizingConfig, action_for
from barsmith_spot.density import StateActions, canonical_action


def same_weights(one, other):
    ours, theirs = (each.results().weights["policy"] for each in (one, other))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize(("offline", "members"), [(False, 2), (True, 1)])
def test_without_its_weight_spot_is_td3_bit_for_bit(trained, dataset, offline, members):
    settings, data = (
        {"members": members, "normalize_q": offline, "shared_encoder": False},
        dataset if offline else None,
    )
    td3 = trained(settings, "td3", dataset=data)
    assert same_weights(td3, trained(settings | {"regularizer.weight": 0}, dataset=data))
    spot = trained(settings, dataset=data)
    assert not same_weights(td3, spot)
    assert same_weights(spot, trained(settings, "td3", dataset=data, regularizer="spot"))


def test_two_clusters(session, dataset):
    """Logged positions are near -0.5 and 0.5, and longer pays more, without limit."""

    def learn(weight):
        settings = {"members": 1, "regularizer.weight": weight, "regularizer.steps": 500, "risk_aversion": 0}
        settings |= {"forecast": False, "validation_folds": 1}
        made = session(
            settings | {"tau": 0.1, "gamma": 0, "round_steps": 20, "regularizer.warm_up": 0.6},
            steps=500,
            dataset=dataset,
        )
        made.export, made.evidence = lambda policy: None, lambda population, folds: [9.0]
        data, generator = Transitions(made.fold_states, 2000, 64), torch.Generator().manual_seed(0)
        positions = torch.tensor([-0.5, 0.5]).repeat(1000) + 0.03 * torch.randn(2000, generator=generator)
        data.rows[:] = torch.randint(made.training_rows, (2000,), generator=generator)
        data.values[:, 10:17] = torch.cat(
            [action_for(positions, 0, 0), positions[:, None] * made.data.reward_unit], 1
        )
        made.experience = data
        member = made.recipe.trainer.build().train(made).members[0]
        return made, canonical_action(member.decide(made.states, torch.zeros(len(made.states), 10)), False)[
            :, 0
        ].detach()

    made, positions = learn(weight=30)

    def negative_elbo(position):
        actions = action_for(torch.full((200,), position), 0, 0)
        return made.regularizer.frozen.density.evaluate(
            StateActions(made.states[:200], torch.zeros(200, 10), actions)
        ).mean()

    assert max(negative_elbo(-0.5), negative_elbo(0.5)) < min(
        negative_elbo(0.0), negative_elbo(-1.0), negative_elbo(1.0)
    )
    assert (abs(positions - 0.5) < 0.1).float().mean() > 0.95
    assert learn(weight=0)[1].mean() > 0.8


@pytest.mark.parametrize("both_sides", [False, True])
def test_combining_members_keeps_an_actions_meaning(both_sides):
    actions = torch.rand(500, 6, generator=torch.Generator().manual_seed(0)) * 2 - 1
    combined = Sizing(SizingConfig(both_sides=both_sides)).combine(torch.stack([actions, actions]))
    torch.testing.assert_close(canonical_action(combined, both_sides), canonical_action(actions, both_sides))


def test_the_weight_comes_in_slowly(session, dataset):
    penalty = session(
        {"regularizer.weight": 1, "regularizer.steps": 1}, steps=10_000, dataset=dataset
    ).regularizer
    for step, weight in ((0, 1 / 16), (250, 1 / 4), (750, 1), (9750, 1)):
        penalty.begin_round(step)
        assert float(penalty.weight) == pytest.approx(weight)


@pytest.mark.parametrize(("covered", "weight"), [(500, 1), (5000, 0.3), (50_000, 0.05)])
def test_the_default_weight_falls_as_a_dataset_covers_more_bars(session, dataset, covered, weight):
    made = session({"regularizer.steps": 1}, dataset=dataset)
    width, vars(made.data)["folds"] = made.states.shape[1], Folds.of(covered, covered, 1, 0)
    made.experience = Transitions(States(torch.zeros(1, covered, width)), 50_000, 64)
    made.experience.rows[:] = torch.arange(50_000) % covered
    assert (
        made.regularizer.full_weight
        == made.results().report["regularizer"]["weight"]
        == pytest.approx(weight)
    )


def test_the_weight_cools_online_only(session, dataset):
    for data, expected in ((None, [2, 1, 0.4]), (dataset, [2, 2, 2])):
        penalty = session(
            {"regularizer.weight": 2, "regularizer.steps": 1}, steps=100, dataset=data
        ).regularizer
        for step, weight in zip((0, 50, 99), expected, strict=True):
            penalty.begin_round(step)
            assert float(penalty.weight) == pytest.approx(weight)


def test_by_default_each_of_three_cycles_goes_on_from_the_last(session):
    made = session({"round_steps": 4})
    made.export = lambda policy: None
    made.recipe.trainer.build().train(made)
    assert list(made.results().report) == [
        "forecast-network",
        "forecast",
        "density",
        "regularizer",
        "policy-1",
        "density-2",
        "policy-2",
        "density-3",
        "policy",
    ]
    assert set(made.results().weights) == {
        "observer",
        "forecast",
        "forecast-network",
        "forecast-choice",
        "density",
        "policy",
    }
    assert made.results().report["policy"]["curve"][0]["scores"] == pytest.approx(
        made.results().report["policy-2"]["scores"], abs=1e-4
    )
    assert made.results().report["policy"]["curve"][-1]["step"] == 4


@pytest.mark.parametrize(
    ("settings", "offline", "cause"),
    [
        ({"cycles": 2}, True, "--dataset forbids"),
        ({"priority": True}, False, "pass --dataset"),
        ({"regularizer.refit": False}, True, "has no density"),
    ],
)
def test_settings_that_cannot_work_are_refused(trained, dataset, settings, offline, cause):
    with pytest.raises(barsmith.InputError, match=cause):
        trained(settings, dataset=dataset if offline else None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_every_addition_runs_in_a_cuda_graph(trained, dataset, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    settings = {"priority": True, "split_reward": True, "max_critic_error": 2, "regularizer.threshold": 0.5}
    pooled = {"neighbour_reward": 0.5, "neighbour_action": 1, "novelty": 0.1, "latent_entropy": 0.1}
    for each in (settings, settings | pooled):
        replays.clear()
        trained(each, steps=40, dataset=dataset, device="cuda")
        assert len(replays) == (40 - 2) + (40 - 4)
