"""The trainer `linear`, and the simple policy with which it, or any other forecast, is traded."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from barsmith.learn.ensemble import Ensemble
from barsmith.learn.forecast import Forecasts, fit_lasso
from barsmith.learn.learner import Agent
from barsmith.learn.population import Population
from barsmith.learn.pretrained import Pretrained
from barsmith.learn.session import Session
from barsmith.learn.states import States, table_of
from barsmith.learn.training import Trainer
from barsmith.learn.validation import evidence
from barsmith.policy.policy import Policy
from barsmith.policy.sizing import Sizing, action_for, position_of

USUAL_SIZE = 0.5  # of the largest position at the farthest stop, for a usual forecast
BANDS = (0.0, 0.3, 0.6, 1.0)  # in usual forecasts


class Linear(Trainer):
    def train(self, session: Session) -> Policy:
        return follow(session, fit_lasso(session, session.observations[None], session.observer.layout.ages))


class Follower(Agent):
    """Wants a position in proportion to the forecast, and trades only to the edge of a band around that."""

    band: Tensor

    def __init__(self, band: float, sizing: Sizing) -> None:
        super().__init__()
        self.register_buffer("band", torch.tensor(band))
        self.largest = float(sizing.exposures(action_for(torch.ones(1), stop_loss=1)).max())

    def encode(self, observation: Tensor) -> Tensor:
        return observation[:, -1:]

    def act(self, market: Tensor, account: Tensor) -> Tensor:
        held = position_of(account) / (self.largest * USUAL_SIZE)
        position = held.minimum(market + self.band).maximum(market - self.band)
        return action_for(position * USUAL_SIZE, stop_loss=1)


@torch.no_grad()
def follow(session: Session, forecasts: Sequence[nn.Module]) -> Ensemble:
    """The policy that trades each fold's forecast, if that made a profit on the held-out bars.

    A forecast maps an observation to [batch, 1]: the next move in ATRs, as in `session.targets`.
    """
    data, folds = session.data, session.folds
    found = Forecasts(forecasts, table_of(forecasts, session.observations[None].cpu())[..., 0], data)
    session.record("forecast", evidence=session.targets.evidence_of(found.table))
    members = [Follower(band, data.sizing) for _ in folds.blocks for band in BANDS]
    population, env = Population(members, torch.device("cpu")), data.environment(validation=True, folds=folds)
    scores = evidence(population, States(found.table[..., None] / found.usual), env, folds)
    session.record("policy", scores=scores.tolist())
    kept = session.select("policy", members, scores, most=1)
    pretrained = [Pretrained(None, each, found.usual) for each in forecasts] if kept else []
    return Ensemble(session.observer, kept, data.sizing, pretrained)
