import runpy
from pathlib import Path

import lightgbm
import numpy as np
import torch

EXAMPLE = Path(__file__).parents[2] / "examples/lightgbm_trees/lightgbm_trees.py"


def test_its_tensors_predict_what_lightgbm_does_and_have_no_steps():
    inputs = np.random.default_rng(0).normal(size=(2000, 5)).astype(np.float32)
    parameters = {"max_depth": 4, "min_data_in_leaf": 200, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(
        parameters, lightgbm.Dataset(inputs, inputs[:, 0] * inputs[:, 1] + inputs[:, 2]), 30
    )
    trees, rows = runpy.run_path(str(EXAMPLE))["Trees"](booster, 20, 4), torch.from_numpy(inputs)
    assert np.isclose(trees(rows)[:, 0], booster.predict(inputs, num_iteration=20), atol=1e-5).mean() > 0.95
    root = booster.dump_model()["tree_info"][0]["tree_structure"]
    rows[:, root["split_feature"]] = root["threshold"]
    assert (trees(rows + 1e-6) - trees(rows - 1e-6)).abs().max() < 0.005
