"""The forecast's network: the chosen encoder, trained on what the lasso left."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from barsmith.learn.data import Samples
from barsmith.learn.folds import Folds
from barsmith.learn.learner import Learner, Update
from barsmith.learn.loop import Stage
from barsmith.learn.population import Population
from barsmith.learn.sparsity import Sparsity
from barsmith.learn.states import States, table_of
from barsmith.learn.targets import Targets
from barsmith.policy.encoders import SparseMlp

ROWS_PER_STEP, ROUNDS, LONGEST_ROUND = 10, 10, 500
LEARNING_RATE, TAU = 3e-3, 0.01
NewEncoder = Callable[[], tuple[nn.Module, int]]


class Network(Learner):
    """Learns what the lasso left. The running average of its weights is the one that is used."""

    def __init__(self, encoder: nn.Module, width: int, sparsity: Sparsity, deviation: float) -> None:
        super().__init__()
        head = nn.Linear(width, 1)
        self.live = nn.Sequential(encoder, head)
        self.sparsity, self.deviation = sparsity, deviation
        head.weight.data *= 0.1
        head.bias.data.zero_()
        for part in encoder.modules():
            if isinstance(part, SparseMlp):
                part.relaxed = True
        self.averaged = deepcopy(self.live).requires_grad_(False)

    def updates(self) -> list[Update]:
        pair = (self.averaged, self.live)
        return [Update(self.forecast_loss, [self.live], LEARNING_RATE, targets=[pair], tau=TAU)]

    def forecast_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        state, rest = batch
        error = (self.live(state)[:, 0] - rest / self.deviation).square().mean() / 4
        return self.sparsity(error, *self.live)


class Prediction(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers, self.deviation = network.averaged, network.deviation

    def forward(self, state: Tensor) -> Tensor:
        return self.layers(state) * self.deviation


class Residuals(Samples):
    """The moves that each fold's lasso left. Their mean is taken out, so that no network learns the drift."""

    def __init__(self, states: Tensor, targets: Targets, explained: Tensor, batch_size: int) -> None:
        rest, self.training = targets.moves - explained, targets.training
        mean = (rest * self.training).sum(1, keepdim=True) / self.training.sum(1, keepdim=True)
        self.states, self.rest, self.batch_size = States(states), (rest - mean).to(states.device), batch_size

    def __len__(self) -> int:
        return self.rest.shape[1]

    def weights(self, folds: Folds) -> Tensor:
        return self.training

    def batch(self, index: Tensor, fold: Tensor) -> tuple[Tensor, Tensor]:
        return self.states.at(fold, index), self.rest[fold, index]


def network_stage(session: Any, states: Tensor, explained: Tensor, encoder: NewEncoder) -> Stage[Network]:
    """`explained` is each fold's lasso, as [folds, rows]."""
    config, folds, targets = session.config, session.folds, session.targets
    strengths, usual_round = (
        len(config.sparsity),
        min(max(folds.rows // ROWS_PER_STEP // ROUNDS, 2), LONGEST_ROUND),
    )
    # Not from `--steps`: a run that is resumed with more steps must not change the inputs of its policy.
    steps = config.forecast_steps or ROUNDS * usual_round
    deviation = max(float(targets.moves[targets.training[-1]].std()), 1e-6)

    def member(index: int) -> Network:
        return Network(*encoder(), Sparsity(session, index, strengths), deviation)

    def score(population: Population[Network]) -> Tensor:
        forecasts, tables = [], states.expand(len(folds), -1, -1)
        for fold, rows in enumerate(targets.held_out):
            own = population.members[fold * strengths : (fold + 1) * strengths]
            found = table_of([*map(Prediction, own)], tables[fold, rows][None])[..., 0].T.cpu()
            forecasts.append(found - found.mean(0))  # or a constant could score by chance
        return targets.improvement(forecasts, explained)

    data = Residuals(states, targets, explained, config.batch_size)
    return Stage("forecast-network", member, data, steps, score, strengths, -(-steps // ROUNDS), folds=folds)
