"""Calls Barsmith through `tritonclient.grpc`, in Triton's environment, and prints what it got as JSON."""

import json
import os
import sys

import numpy as np
import tritonclient.grpc as triton

address, arrays = sys.argv[1], np.load(sys.argv[2])
headers = {"authorization": f"Bearer {os.environ['BARSMITH_TOKEN']}"}
with triton.InferenceServerClient(address) as client:
    assert client.is_server_live(headers) and client.is_server_ready(headers)
    assert client.is_model_ready("bench", "live", headers) and not client.is_model_ready("other", "", headers)
    inputs = [
        triton.InferInput(one.name, arrays[one.name].shape, one.datatype).set_data_from_numpy(
            arrays[one.name]
        )
        for one in client.get_model_metadata("bench", headers=headers).inputs
    ]
    result = client.infer("bench", inputs, headers=headers, parameters={"history": True})
    print(json.dumps(result.as_numpy("orders").tolist()))
