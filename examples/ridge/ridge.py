"""Ridge regression of the next bar's move on the features: the baseline that any learner should beat."""

import torch
from pydantic import Field
from torch import nn

from barsmith import hookimpl
from barsmith.learn import Trainer, TrainerConfig
from barsmith.policy import Observing


class Settings(TrainerConfig):
    boldness: float = Field(default=0.3, gt=0)
    """The position taken for a typical forecast, where 1 is the largest."""


class Ridge(Trainer):
    def train(self, session):
        x, y, split = (
            session.observations.cpu().double(),
            session.returns().cpu().double(),
            session.training_rows,
        )
        gram, moment = x[:split].T @ x[:split] / split, x[:split].T @ y[:split] / split
        fits = [
            torch.linalg.solve(gram + 10.0**power * torch.eye(len(gram)), moment) for power in range(-3, 3)
        ]
        weights = min(
            fits, key=lambda fit: (x[split:] @ fit - y[split:]).square().mean()
        )  # on validation bars

        position = nn.Linear(len(weights), 1, bias=False)
        position.weight.data = (weights * self.config.boldness / (x[:split] @ weights).std()).float()[None]
        return Observing(session.observer, position)


@hookimpl
def register_trainers(register):
    register("ridge", Ridge, config=Settings, help="Ridge regression of the next bar's move.")
