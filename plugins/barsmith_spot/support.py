"""The support score: whether the model was trained on a similar market, and on a similar action."""

from functools import partial

import torch
from torch import Tensor, nn

from barsmith.learn import Session, Support
from barsmith.policy import Window
from barsmith_spot.density import Density

FOLDS = 5
SHRINKAGE = 0.05
TINY = 1e-6


def regime_features(bars: Window, window: int) -> Tensor:
    """[windows, 11]: volatility, trend, persistence, tails and the candles' shape, recent and overall.

    Observations would not do: they hide the level of volatility, and their dates are always new.
    """
    close, ranges, lag = bars.close, bars.high - bars.low, min(8, window // 2)
    moves = close[:, 1:] - close[:, :-1]
    squares, lagged_products = moves * moves, moves[:, 1:] * moves[:, :-1]

    def mean(series: Tensor, span: int = window) -> Tensor:
        return series[:, -span:].mean(1, keepdim=True)

    def size(series: Tensor, span: int = window) -> Tensor:
        return mean(series.abs(), span) + TINY

    ratios = [
        (bars.atr / (bars.last_close.abs() + TINY)).float() + TINY,
        *(size(ranges, span) for span in (8, 24, window)),
        size(close[:, lag:] - close[:, :-lag]) / size(moves),
        size(squares).sqrt() / size(moves),
        size(close - bars.open) / size(ranges),
    ]
    trends = [mean(moves, span) / size(moves, span) for span in (24, window)]
    persistence = [mean(lagged_products, span) / size(squares, span) for span in (64, window)]
    return torch.cat([torch.cat(ratios, dim=1).log(), *trends, *persistence], dim=1)


def familiarity(distance: Tensor, usual: float, edge: float) -> Tensor:
    """1 up to the usual distance, 0.5 at the edge, and soon 0 beyond it."""
    return (((distance - usual) / (edge - usual)).clamp(0, 3) ** 4 * -0.693).exp()


class Gaussian(nn.Module):
    mean: Tensor
    whitening: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        covariance = torch.atleast_2d(values.double().T.cov())
        covariance += (SHRINKAGE * covariance.diag() + TINY).diag()
        self.register_buffer("mean", values.mean(0))
        self.register_buffer("whitening", torch.linalg.cholesky(covariance).inverse().T.float().contiguous())

    def forward(self, values: Tensor) -> Tensor:
        """[rows, 1]: Mahalanobis distances."""
        return ((values - self.mean) @ self.whitening).square().sum(1, keepdim=True).sqrt()


class Familiarity(nn.Module):
    """How similar a row is to these rows. The usual distance comes from cross-validation on them."""

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        folds = torch.arange(len(values)) * FOLDS // len(values)
        distances = torch.cat([Gaussian(values[folds != k])(values[folds == k]) for k in range(FOLDS)])
        self.distance, self.usual = Gaussian(values), float(distances.median())
        self.edge = max(float(distances.quantile(0.99)), self.usual + 0.5)

    def forward(self, values: Tensor) -> Tensor:
        return familiarity(self.distance(values), self.usual, self.edge)


class Regime(nn.Module):
    """How similar a window is to the training bars.

    Volatility is also judged alone, since one unusual figure has little effect among ten usual ones.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.window = session.data.window
        values = session.data.table(partial(regime_features, window=self.window))[: session.training_rows]
        self.overall, self.volatility = Familiarity(values), Familiarity(values[:, :1])

    def forward(self, bars: Window) -> Tensor:
        values = regime_features(bars, self.window)
        return torch.minimum(self.overall(values), self.volatility(values[:, :1]))


class SupportScore(Support):
    """The lower of the market's familiarity and the action's."""

    def __init__(self, regime: Regime, density: Density) -> None:
        super().__init__()
        self.regime, self.density = regime, density
        self.usual, edge = density.percentiles[[50, 99]].clamp(min=0).sqrt().tolist()
        self.edge = max(edge, self.usual + 0.05)  # allows for rounding if the behaviour has no noise

    def encode(self, observation: Tensor, bars: Window) -> Tensor:
        return torch.cat([self.regime(bars), self.density.market(observation)], dim=1)

    def forward(self, market: Tensor, account: Tensor, action: Tensor) -> Tensor:
        distance = self.density.negative_elbo(market[:, 1:], account, action).clamp(min=0).sqrt()
        return torch.minimum(market[:, 0], familiarity(distance, self.usual, self.edge))
