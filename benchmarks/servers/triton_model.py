"""The model as Triton's Python backend runs it. Triton's own ONNX backend is not on PyPI."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as backend

INPUTS, OUTPUTS = ("bars", "times", "accounts", "limits"), ("orders", "support", "extras")


class TritonPythonModel:
    def initialize(self, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        file = str(Path(__file__).with_name("model.onnx"))
        self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self.by_rows = json.loads(arguments["model_config"])["max_batch_size"] > 0

    def execute(self, requests):
        if not self.by_rows:
            feeds = (
                {tensor.name(): tensor.as_numpy() for tensor in request.inputs()} for request in requests
            )
            return [self.respond(self.session.run(None, feed)) for feed in feeds]
        parts = {
            name: [backend.get_input_tensor_by_name(one, name).as_numpy() for one in requests]
            for name in INPUTS
        }
        feed = {name: np.concatenate(each) if len(each) > 1 else each[0] for name, each in parts.items()}
        orders, support, extras = self.session.run(None, feed | {"window": np.arange(len(feed["bars"]))})
        responses, stop = [], 0
        for part in parts["bars"]:
            start, stop = stop, stop + len(part)
            responses.append(
                self.respond([orders[start:stop], support[start:stop, None], extras[start:stop]])
            )
        return responses

    def respond(self, outputs):
        return backend.InferenceResponse(
            [backend.Tensor(*pair) for pair in zip(OUTPUTS, outputs, strict=True)]
        )
