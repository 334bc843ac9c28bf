"""Sizing on onnxruntime: the same numbers, several times faster when there are few accounts."""

from functools import cache

import torch
from torch import Tensor

from barsmith.account.settings import SizingConfig
from barsmith.export.graph import traced
from barsmith.policy.columns import ACTION_SIZE, SCALE_COLUMNS
from barsmith.policy.sizing import Sizing
from barsmith.runtime.sessions import InferenceSession, open_session
from barsmith.signature import ACCOUNT_COLUMNS, LIMIT_COLUMNS

STATE = {"scale": len(SCALE_COLUMNS), "accounts": len(ACCOUNT_COLUMNS), "limits": len(LIMIT_COLUMNS)}


class ExportedSizing(Sizing):
    def account(self, scale: Tensor, accounts: Tensor, limits: Tensor) -> Tensor:
        return _run(_sessions(self.config)[0], scale=scale, accounts=accounts, limits=limits)[0]

    def forward(
        self, action: Tensor, scale: Tensor, accounts: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor]:
        orders, wanted = _run(
            _sessions(self.config)[1], action=action, scale=scale, accounts=accounts, limits=limits
        )
        return orders, wanted


class _AccountFeatures(Sizing):
    forward = Sizing.account  # type: ignore[assignment]


@cache
def _sessions(config: SizingConfig) -> list[InferenceSession]:
    state = {name: torch.ones(2, width).double() for name, width in STATE.items()}
    parts = (
        (_AccountFeatures(config), state),
        (Sizing(config), {"action": torch.zeros(2, ACTION_SIZE)} | state),
    )
    return [
        open_session(traced(part, inputs, [], dict.fromkeys(inputs, "accounts"))) for part, inputs in parts
    ]


def _run(session: InferenceSession, **inputs: Tensor) -> list[Tensor]:
    outputs = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    return [torch.from_numpy(output) for output in outputs]
