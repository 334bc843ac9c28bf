"""LightGBM on Barsmith's inputs and folds. The trees become tensors, so the file needs no LightGBM."""

import torch
from pydantic import Field
from torch import nn

from barsmith import hookimpl
from barsmith.learn import Trainer, TrainerConfig, follow
from barsmith.policy import Widths

RAMP = 0.002  # standard deviations of an input


class Settings(TrainerConfig):
    depths: Widths = (1, 2, 4)
    """Depths of the trees to try. The depth and the number of trees are chosen on the held-out bars."""
    trees: Widths = (25, 50, 100, 200, 400)
    """Numbers of trees to try."""
    learning_rate: float = Field(default=0.03, gt=0)
    leaf_share: float = Field(default=0.01, gt=0, lt=0.5)
    """The least share of the bars in a leaf."""


class Trees(nn.Module):
    """The sum of a booster's first trees, each filled up to a complete tree of this depth.

    A split is a very short ramp. With a step, rounding could pick another leaf in ONNX than in torch.
    """

    def __init__(self, booster, count, depth):
        super().__init__()
        nodes = [tree["tree_structure"] for tree in booster.dump_model(count)["tree_info"]]
        self.levels = nn.ModuleList()
        for _ in range(depth):
            level = nn.Module()
            level.register_buffer("inputs", torch.tensor([node.get("split_feature", 0) for node in nodes]))
            level.register_buffer("thresholds", torch.tensor([node.get("threshold", 0.0) for node in nodes]))
            self.levels.insert(0, level)
            nodes = [node.get(child, node) for child in ("left_child", "right_child") for node in nodes]
        self.register_buffer("leaves", torch.tensor([[node["leaf_value"] for node in nodes]]).float())

    def forward(self, observation):
        values = self.leaves
        for level in self.levels:  # from the leaves to the roots
            left, right = values.split(len(level.inputs), dim=1)
            above = ((observation[:, level.inputs] - level.thresholds) / RAMP + 0.5).clamp(0, 1)
            values = left + above * (right - left)
        return values.sum(1, keepdim=True)


class LightGbm(Trainer):
    def train(self, session):
        config, targets, inputs = self.config, session.targets, session.observations.cpu().numpy()
        boosters = {
            depth: [
                self.boost(inputs[rows], targets.moves[rows], depth, session) for rows in targets.training
            ]
            for depth in config.depths
        }

        def evidence(choice):
            depth, count = choice
            folds = zip(boosters[depth], targets.held_out, strict=True)
            held_out = [booster.predict(inputs[rows], num_iteration=count) for booster, rows in folds]
            return float(targets.evidence([torch.from_numpy(each)[:, None] for each in held_out]))

        depth, count = max(
            ((depth, count) for depth in config.depths for count in config.trees), key=evidence
        )
        session.record("trees", depth=depth, count=count)
        return follow(session, [Trees(booster, count, depth) for booster in boosters[depth]])

    def boost(self, inputs, moves, depth, session):
        import lightgbm  # here, so that `barsmith --help` stays quick

        parameters = {
            "max_depth": depth,
            "learning_rate": self.config.learning_rate,
            "min_data_in_leaf": max(int(self.config.leaf_share * len(moves)), 20),
            "feature_fraction": 0.5,
            "bagging_fraction": 0.5,
            "bagging_freq": 1,
            "max_bin": 63,
            "seed": session.recipe.seed % 2**31,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(inputs, (moves - moves.mean()).numpy())  # the mean is drift, not timing
        return lightgbm.train(parameters, data, max(self.config.trees))


@hookimpl
def register_trainers(register):
    register("lightgbm", LightGbm, config=Settings, help="Gradient-boosted trees on the next bar's move.")
