"""The forecaster as an encoder: fitted once, frozen, and run once for each bar."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from barsmith import InputError
from barsmith.learn import Session
from barsmith.policy import Layout, Window
from barsmith_msfformer.fitting import Example, Examples, forecasting, repeat_last
from barsmith_msfformer.forecaster import Forecaster
from barsmith_msfformer.reuse import encoder_to_reuse, saved_encoders, stored_as
from barsmith_msfformer.settings import EncoderConfig

PRICES = {"close": "candle_0", "high": "candle_1", "low": "candle_2"}
PASSES, MOST_STEPS = 3, 4000
MOST_WINDOWS = 1024  # of one fold, to judge a forecaster or to take the scale of its hidden state
FEWEST_WINDOWS, AMPLE_WINDOWS = 8, 16_000
LEAST_DEVIATION = 0.05  # so that a nearly constant hidden value is not scaled up into noise


class ForecastEncoder(nn.Module):
    """Its state is the most recent bars, the per-window features, and the forecaster's hidden state.

    The first two are there because RevIN removes levels, and a forecaster keeps little of a weak edge.
    The forecast is left out: it was fitted on the training bars, so a policy would trust it too much.
    """

    hidden_scale: Tensor
    candle_scale: Tensor
    per_fold = True
    reuses = staticmethod(encoder_to_reuse)

    def __init__(self, config: EncoderConfig, layout: Layout) -> None:
        super().__init__()
        if not layout.per_bar:
            raise InputError("The encoder 'msfformer' needs at least one feature with a value for each bar.")
        self.config, self.observed = config, layout
        self.forecaster = self._new_forecaster()
        hidden = ("hidden",) * self.forecaster.hidden_size
        self.layout = Layout(min(config.recent, layout.history), layout.per_bar, layout.per_window + hidden)
        """The layout of the state."""
        self.candle = layout.per_bar.index(PRICES["close"]) if PRICES["close"] in layout.per_bar else None
        ahead = range(1, config.horizon + 1) if self.candle is not None else ()
        self.extras = tuple(f"forecast_{price}_{bar}" for price in PRICES for bar in ahead)
        # Each holds deviations, then means.
        self.register_buffer("hidden_scale", torch.ones(2, len(hidden)))
        self.register_buffer("candle_scale", torch.ones(2, len(PRICES), 1))

    def forward(self, observation: Tensor) -> Tensor:
        return self._state_and_forecast(observation)[0]

    def explain(self, observation: Tensor, bars: Window) -> tuple[Tensor, Tensor]:
        """The state, and the forecast prices. Each bar is taken to open at the close before it."""
        state, forecast = self._state_and_forecast(observation)
        candles = self._candles(forecast)
        opens = candles[:, :1].cumsum(2) - candles[:, :1]
        close, high, low = (opens + candles).split(1, dim=1)
        prices = [close, high.maximum(close).maximum(opens), low.minimum(close).minimum(opens)]
        return state, bars.last_close + bars.atr * torch.cat(prices, dim=1).flatten(1).double()

    def pretrain(self, session: Session) -> list[Self]:
        """One encoder for each fold."""
        saved, encoders = saved_encoders(session), [deepcopy(self) for _ in session.folds.blocks]
        examples, validation = self._examples(session)
        if saved:
            for encoder, weights in zip(encoders, saved, strict=True):
                encoder.load_state_dict(weights)
                encoder.to(session.device).eval()
        else:
            fitted = zip(
                self._fit(session, examples, validation), examples.weights(session.folds), strict=True
            )
            for encoder, (forecaster, own) in zip(encoders, fitted, strict=True):
                encoder._adopt(forecaster, session, _some_of(examples, own))
        if validation:
            encoders[-1]._report(session, validation[-1])
        for fold, encoder in enumerate(reversed(encoders)):
            session.store(stored_as(fold), encoder.state_dict())
        return encoders

    def _new_forecaster(self) -> Forecaster:
        layout = self.observed
        return Forecaster(
            self.config, layout.history, len(layout.per_bar), len(layout.per_window), stationary=True
        )

    def _state_and_forecast(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        layout = self.observed
        forecast, hidden = self.forecaster(layout.series(observation), layout.context(observation))
        direct = observation[:, (layout.history - self.layout.history) * len(layout.per_bar) :]
        return torch.cat([direct, (hidden - self.hidden_scale[1]) / self.hidden_scale[0]], dim=1), forecast

    def _candles(self, series: Tensor) -> Tensor:
        """[batch, 3, horizon]: the close, high and low above the open, in ATRs."""
        assert self.candle is not None
        return series[:, self.candle : self.candle + 3] * self.candle_scale[0] + self.candle_scale[1]

    def _examples(self, session: Session) -> tuple[Examples, list[Examples]]:
        """Every window that has a future, and those that judge each fold."""
        layout, horizon, observations = self.observed, self.config.horizon, session.observations
        rows = torch.arange(len(observations) - horizon, device=session.device)
        last = session.folds.blocks[-1]
        if last and len(last) - horizon < FEWEST_WINDOWS:
            raise InputError(
                f"The {len(last)} validation bars are too few to judge a forecast of "
                f"{horizon} bars: train on a longer range, or lower encoder.horizon."
            )
        newest, ahead = layout.series(observations)[:, -1].clone(), rows[:horizon] + 1

        def at(rows: Tensor) -> Example:
            seen, future = torch.embedding(observations, rows), newest[rows[:, None] + ahead]
            return Example(layout.series(seen), layout.context(seen), future.transpose(1, 2))

        examples = Examples(at, rows, self.config.batch_size)
        return examples, [_some_of(examples, own) for own in session.folds.held_out if last]

    def _fit(self, session: Session, examples: Examples, validation: list[Examples]) -> list[Forecaster]:
        # Not from `--steps`: a run resumed with more steps must not change the inputs of its policy.
        windows = session.training_rows - self.config.horizon
        passes = PASSES / len(session.folds) ** 0.5
        steps = self.config.steps or min(math.ceil(passes * windows / examples.batch_size), MOST_STEPS)
        if (decay := self.config.weight_decay) is None:
            decay = min(max(AMPLE_WINDOWS / windows, 1), 10)
        stage = forecasting(self._new_forecaster, examples, validation, steps, decay)
        fitted = session.fit(replace(stage, stored=False, folds=session.folds))
        return [member.averaged for member in fitted.population.members]

    def _adopt(self, forecaster: Forecaster, session: Session, training: Examples) -> None:
        self.forecaster = forecaster
        self.to(session.device).eval()
        with torch.no_grad():
            hidden = torch.cat([self.forecaster(example.past, example.context)[1] for example in training])
        self.hidden_scale.copy_(torch.stack([hidden.std(0).clamp(min=LEAST_DEVIATION), hidden.mean(0)]))
        if self.candle is not None:
            deviation = session.observer.deviation
            scale = torch.stack([deviation.where(deviation < 1e29, 0), session.observer.mean])
            self.candle_scale.copy_(self.observed.series(scale)[:, -1, self.candle : self.candle + 3, None])

    def _report(self, session: Session, validation: Examples) -> None:
        """Repeating the last value is easy to beat on returns, so the error in the price is reported too."""
        ours = validation.errors(lambda example: self.forecaster(example.past, example.context)[0])
        errors = {
            "mse": ours.square().mean(),
            "repeat_last_mse": validation.errors(repeat_last).square().mean(),
        }
        text = (
            "On the validation bars, the forecast of the features has a squared error of {mse:.3f}, against "
            "{repeat_last_mse:.3f} for repeating the last value."
        )
        if self.candle is None:
            text += " Without the feature 'candle', this version gives no forecast of prices."
        else:
            moves = torch.cat([self._candles(example.future)[:, 0] for example in validation])
            misses = ours[:, self.candle] * self.candle_scale[0, 0]
            errors["close_rmse"], errors["repeat_last_close_rmse"] = (
                each.cumsum(1).square().mean().sqrt() for each in (misses, moves)
            )
            text += (
                " Its closes are off by {close_rmse:.3f} ATRs, against {repeat_last_close_rmse:.3f} for "
                "repeating the last close."
            )
        figures = {name: float(error) for name, error in errors.items()}
        session.record("forecaster", **figures)
        session.note(text.format(**figures))


def _some_of(examples: Examples, wanted: Tensor) -> Examples:
    rows = examples.rows[wanted[: len(examples)].to(examples.rows.device)]
    stride = -(-len(rows) // MOST_WINDOWS) | 1  # odd, to cover more hours of the day
    return replace(examples, rows=rows[::stride])
