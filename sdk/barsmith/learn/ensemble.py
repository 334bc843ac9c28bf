"""The policy that combines the chosen members of a population."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from barsmith.learn.learner import Agent, Support
from barsmith.policy.columns import BUY_EXPOSURE
from barsmith.policy.observer import Observer
from barsmith.policy.policy import Policy
from barsmith.policy.sizing import Sizing, action_for
from barsmith.policy.window import Window


class Ensemble(Policy):
    """Averages the signed exposure of its members, the best first. With none, it stays flat.

    Members read the `pretrained` modules in turn, if there are any: each fold has its own.
    """

    def __init__(
        self,
        observer: Observer,
        members: Sequence[Agent],
        sizing: Sizing,
        pretrained: Sequence[nn.Module] = (),
        familiarity: Support | None = None,
    ) -> None:
        super().__init__()
        self.observer, self.sizing, self.familiarity = observer, sizing, familiarity
        self.pretrained: Any = nn.ModuleList(pretrained)
        self.members: Any = nn.ModuleList(members)
        self.market_extras = tuple(getattr(pretrained[-1], "extras", ())) if pretrained else ()
        self.member_extras = tuple(members[0].extras) if members else ()
        self.extras = (*self.market_extras, *self.member_extras)
        self.columns: dict[int | str, slice] = {}

    def encode(self, bars: Window) -> Tensor:
        observation = self.observer(bars)
        if self.market_extras:  # one pass gives both
            state, extras = self.pretrained[-1].explain(observation, bars)
        else:
            state = self.pretrained[-1](observation) if self.pretrained else observation
        states = [*(each(observation) for each in self.pretrained[:-1]), state]
        pieces: dict[int | str, Tensor] = {
            k: member.encode(states[k % len(states)]) for k, member in enumerate(self.members)
        }
        if self.familiarity:
            pieces["support"] = self.familiarity.encode(state, bars)
        if self.market_extras:
            pieces["extras"] = extras.float()
        pieces = pieces or {"nothing": state[:, :1]}
        if not torch.jit.is_tracing():
            ends = torch.tensor([piece.shape[1] for piece in pieces.values()]).cumsum(0).tolist()
            self.columns = dict(zip(pieces, map(slice, [0, *ends], ends), strict=False))
        return torch.cat(list(pieces.values()), dim=1)

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        actions = [member.act(market[:, self.columns[k]], account) for k, member in enumerate(self.members)]
        if not actions:
            return action_for(account[:, BUY_EXPOSURE] * 0) - account.new_tensor([1, 0, 0, 1, 0, 0])
        return actions[0] if len(actions) == 1 else self.sizing.combine(torch.stack(actions))

    def support(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        if not self.familiarity:
            return super().support(market, account, action)
        return self.familiarity(market[:, self.columns["support"]], account, action)

    def explain(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        values = [market[:, self.columns["extras"]]] if self.market_extras else []
        if self.member_extras:
            values.append(self.members[0].explain(market[:, self.columns[0]], account))
        return torch.cat(values, dim=1)
