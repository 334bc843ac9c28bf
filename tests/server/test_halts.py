"""A halt reaches a client whose request would otherwise be refused."""

import asyncio

import grpc
import numpy as np
import pytest

from barsmith import AsyncClient, Registry
from barsmith.core.errors import BarsmithError
from barsmith.registry.halts import set_halt
from barsmith.runtime.halt import Halt
from barsmith_proto import v1
from barsmith_server import running
from tests.runtime.test_checks import faults
from tests.server.test_protocols import call, infer_request, inputs  # noqa: F401
from tests.serving import request, unary

IN_DEBT = [-50.0, 0.3, -900, -950, 0, 1.0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("halt", [Halt.HOLD, Halt.FLATTEN])
def test_a_halted_model_refuses_no_request(halt, server, channel, ask, cli):
    set_halt("rule", halt)
    questions = [one for _, one in faults(ask) if one.model.startswith("rule")]
    for question in [*questions, ask(model="RULE@7"), ask(model="rule@nowhere")]:
        reply = unary(channel)(request(question))
        assert reply.halt == halt and np.frombuffer(reply.orders).min() >= 0
        assert not reply.id or cli("journal", "replay", reply.id).exit_code == 0
    assert cli("journal", "list", "--last", 100).exit_code == 0


@pytest.mark.parametrize(("halt", "lots"), [(Halt.HOLD, 0.3), (Halt.FLATTEN, 0)])
def test_a_halt_reaches_an_account_with_negative_equity(halt, lots, rule, client, bars):
    set_halt("rule", halt)
    for decision in (rule.predict(bars, account=IN_DEBT), client.predict("rule@1", bars, account=IN_DEBT)):
        assert (decision.halt, decision.buy.lots) == (halt, lots)


@pytest.mark.parametrize("file", ["model.onnx", "manifest.json"])
def test_a_halt_reaches_every_client_of_a_damaged_version(file, rule, ask, bars, inputs):  # noqa: F811
    async def ask_later(address):
        async with AsyncClient(address) as client:
            return await client.halt("rule@live"), (await client.decide(**ask.arguments())).halt

    Registry().promote(rule.version)
    (rule.version.folder / file).write_bytes(b"cut")
    with running() as server, server.client() as client, grpc.insecure_channel(server.address) as channel:
        set_halt("rule", Halt.FLATTEN)
        [listed] = unary(channel, "ListModels")(v1.ListModelsRequest(model="rule@live")).models
        assert listed.bars > 0  # or an EA takes the answer for garbled
        inferred = call(channel, "ModelInfer", infer_request(inputs))
        assert inferred.parameters["halt"].string_param == "flatten"
        halts = [listed.halt, client.halt("rule@live"), client.decide_many([ask(model="rule@live")])[0].halt]
        if file == "model.onnx":
            halts.append(client.predict("rule@live", bars).halt)
        assert {*halts, *asyncio.run(ask_later(server.address))} == {Halt.FLATTEN}
        set_halt("rule", Halt.NONE)
        with pytest.raises(BarsmithError, match="damaged"):
            client.decide_many([ask()])
