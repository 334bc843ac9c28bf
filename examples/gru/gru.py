"""A recurrent encoder, as a plain module. Use it with `--encoder gru`."""

import torch
from pydantic import Field
from torch import nn

from barsmith import Config, hookimpl


class Settings(Config):
    width: int = Field(default=16, ge=1)
    """Of the hidden state."""


class GruEncoder(nn.Module):
    def __init__(self, config, layout):
        super().__init__()
        self.layout = layout
        self.gru = nn.GRU(len(layout.per_bar), config.width, batch_first=True)

    def forward(self, observation):
        states, _ = self.gru(self.layout.series(observation))
        return torch.cat([states[:, -1], self.layout.context(observation)], dim=1)


@hookimpl
def register_encoders(register):
    register("gru", GruEncoder, config=Settings, help="A GRU over the bars of the history.")
