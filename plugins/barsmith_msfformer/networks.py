"""The actor and the critics: TD3's, reading the market through cross-attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith import InputError
from barsmith.policy import ACCOUNT_SIZE, ACTION_SIZE, Sizing
from barsmith_td3.networks import Actor, Critics

OWN_TOKEN = 4.0  # each head starts on a token of its own, so that none is averaged away


class CrossAttention(nn.Module):
    """One query over the market state, cut into tokens, with as many heads.

    With a single query, the projection of the keys folds into the query's, and that of the values into the
    layer that follows.
    """

    def __init__(self, querying: int, width: int, tokens: int) -> None:
        super().__init__()
        if width % tokens:
            raise InputError(f"The encoder's {width} values cannot be cut into {tokens} equal tokens.")
        self.tokens, self.size = tokens, width // tokens
        self.query = nn.Linear(querying, width)
        self.positions = nn.Parameter(OWN_TOKEN * torch.eye(tokens)[..., None])

    def forward(self, querying: Tensor, market: Tensor) -> Tensor:
        # As [heads, tokens, size, batch]: with the batch last, these small sums are vectorised.
        query = self.query(querying).T.contiguous().reshape(self.tokens, 1, self.size, -1)
        tokens = market.T.contiguous().reshape(1, self.tokens, self.size, -1)
        weights = ((query * tokens).sum(2) * self.size**-0.5 + self.positions).softmax(1)
        return (weights[:, :, None] * tokens).sum(1).reshape(self.tokens * self.size, -1).T


class AttendingActor(Actor):
    """The account is the attention's query. The actor gives the mean of a normal distribution of actions."""

    def __init__(self, width: int, hidden: Sequence[int], tokens: int) -> None:
        super().__init__(width, hidden)
        self.attention = CrossAttention(ACCOUNT_SIZE, width, tokens)
        self.log_deviation = nn.Parameter(torch.full((ACTION_SIZE,), -1.5))

    def forward(self, market: Tensor, account: Tensor) -> Tensor:
        return super().forward(self.attention(account, market), account)


class AttendingCritics(Critics):
    """The action is the attention's query."""

    def __init__(self, width: int, hidden: Sequence[int], sizing: Sizing, tokens: int) -> None:
        super().__init__(width, hidden, sizing)
        self.attention = CrossAttention(ACTION_SIZE, width, tokens)

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        return super().forward(self.attention(action, market), account, action)

    def first(self, market: Tensor, account: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return super().first(self.attention(action, market), account, action)
