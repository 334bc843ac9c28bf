import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import barsmith

ADAPTER = Path(__file__).parents[2] / "examples" / "imported" / "adapter.py"
SETTINGS = {"features": ["candle", "rsi"], "history": 5}
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def network(path, inputs=20, opset=13):
    """As people export one: an old or new opset, and a batch size fixed at 1."""
    torch.manual_seed(0)
    net = torch.nn.Sequential(
        torch.nn.LayerNorm(inputs), torch.nn.Linear(inputs, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3)
    )
    torch.onnx.export(net, (torch.zeros(1, inputs),), path, opset_version=opset, dynamo=False)
    return net


@pytest.mark.parametrize("opset", [13, 20])
def test_an_imported_network_decides_as_it_did_at_home(cli, bars, bars_file, tmp_path, opset):
    net = network(file := tmp_path / "net.onnx", opset=opset)
    result = cli(
        "models", "import", file, "--adapter", ADAPTER, "--name", "net", "--bars", bars_file, "--json"
    )
    assert json.loads(result.stdout)["version"] == 1
    assert barsmith.load("net").card.seen is None

    chances = (
        net(torch.tensor(barsmith.features(bars[:400], SETTINGS).to_numpy())).softmax(1).detach().numpy()
    )
    wanted = barsmith.backtest("net", bars[:400]).bars["wanted_lots"]
    assert (np.sign(wanted) == np.sign(chances[:, 2] - chances[:, 0])).all()


def test_a_declared_last_day_counts_as_seen(cli, bars, tmp_path):
    network(file := tmp_path / "net.onnx")
    model = barsmith.import_model(file, ADAPTER, bars, name="net", trained_until="2020-02-04")
    assert barsmith.backtest(model, bars[:900], start="2020-02-04 23:00").verdict == "in_sample"
    assert barsmith.backtest(model, bars[:900], start="2020-02-05").verdict != "in_sample"
    assert "all up to 2020-02-05 (NY+7)" in cli("models", "show", "net").stdout
    with pytest.raises(barsmith.InputError, match="--trained-until takes a date year first"):
        barsmith.import_model(file, ADAPTER, bars, name="net", trained_until="04.02.2020")


def test_a_scikit_learn_classifier_with_a_list_of_maps(bars, tmp_path):
    ml = {"domain": "ai.onnx.ml"}
    classes = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 0.0], "classlabels_ints": [0, 1]}
    nodes = [
        helper.make_node(
            "LinearClassifier", ["x"], ["label", "p"], post_transform="SOFTMAX", **classes, **ml
        ),
        helper.make_node("ZipMap", ["p"], ["maps"], classlabels_int64s=[0, 1], **ml),
    ]
    maps = helper.make_sequence_type_proto(
        helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    )
    outputs = [
        helper.make_tensor_value_info("label", TensorProto.INT64, [None]),
        helper.make_value_info("maps", maps),
    ]
    graph = helper.make_graph(
        nodes, "g", [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])], outputs
    )
    opsets = [helper.make_opsetid("", 15), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), file := tmp_path / "tree.onnx")

    class Fade(barsmith.Adapter):
        def encode(self, bars):
            _, chances = self.network(bars.close[:, -1:] - bars.open[:, -1:])
            return chances[:, 1] - chances[:, 0]

    wanted = barsmith.backtest(barsmith.import_model(file, Fade, bars, name="fade"), bars[:400]).bars[
        "wanted_lots"
    ]
    assert (np.sign(wanted) == np.sign(bars["open"] - bars["close"]).shift()[wanted.index]).all()


def test_a_network_that_does_not_fit_is_refused(bars, tmp_path):
    network(file := tmp_path / "net.onnx", inputs=7)
    with pytest.raises(barsmith.InputError, match=r"\[None, 7\], but the adapter gives \[None, 20\]"):
        barsmith.import_model(file, ADAPTER, bars, name="net")
    file.write_text("not a network")
    with pytest.raises(barsmith.InputError, match="not a valid ONNX"):
        barsmith.import_model(file, ADAPTER, bars, name="net")
    assert barsmith.Registry().names() == []
