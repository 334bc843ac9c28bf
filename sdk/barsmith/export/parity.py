"""The check that an exported file decides as its torch policy does, on real windows."""

import numpy as np
import torch

from barsmith import signature
from barsmith.core.errors import TrainingError
from barsmith.market.market import Market
from barsmith.policy.columns import BY_SIDE, LEVELS
from barsmith.policy.policy import AccountHalf, MarketHalf
from barsmith.registry.model import Model
from barsmith.signature import CLOSE, EQUITY, HIGH, LOW, POSITIONS, TARGET_LOTS, Inputs, Outputs

BATCHES = ((1, 1), (2, 7), (64, 96))  # windows, accounts
TOLERANCE = 1e-4  # of each output's largest value


def sample_inputs(market: Market, window: int, windows: int, accounts: int, seed: int = 0) -> Inputs:
    """Real windows, with accounts that are flat, long, short or both."""
    rng = np.random.default_rng(seed)
    before = rng.integers(max(market.first, window), len(market.bars) + 1, windows)
    bars, times = market.bars.windows(before, window, market.bars.clock)
    which = rng.permutation(accounts) % windows
    close, usual_range = bars[which, -1, CLOSE], (bars[which, :, HIGH] - bars[which, :, LOW]).mean(axis=1)
    rows = np.zeros((accounts, len(signature.ACCOUNT_COLUMNS)))
    equity = rows[:, EQUITY] = market.terms.deposit * rng.uniform(1, 100, accounts)
    for side, sign in zip(np.hsplit(rows[:, POSITIONS], 2), (1, -1), strict=True):
        lots = rng.integers(1, 50, accounts) * market.symbol.min_lot
        profit = equity * rng.normal(0, 0.003, accounts)
        take, stop = sign * usual_range * rng.uniform(1, 6, (2, accounts))
        position = np.column_stack([lots, profit, profit - abs(profit) / 3, close + take, close - stop])
        side[:] = position * (rng.random((accounts, 1)) < 0.4)
    return Inputs(bars, times, which, rows, np.tile(market.limits(), (accounts, 1)))


def run_torch(market_half: MarketHalf, account_half: AccountHalf, inputs: Inputs) -> Outputs:
    bars, times, *rest = map(torch.from_numpy, inputs)
    try:
        with torch.no_grad():
            return Outputs(*(output.numpy() for output in account_half(market_half(bars, times), *rest)))
    except (RuntimeError, IndexError) as error:
        raise TrainingError(f"The policy fails on real bars: {str(error).splitlines()[0]}.") from error


def disagreement(ours: Outputs, theirs: Outputs) -> str | None:
    """The first output on which two runs differ by more than rounding explains."""
    if any(a.shape != b.shape for a, b in zip(ours, theirs, strict=True)):
        return "the shapes of the outputs"
    # A value exactly on the edge of a lot step may round either way, so a rare row may differ in lots.
    our_lots, their_lots = ours.orders[:, TARGET_LOTS], theirs.orders[:, TARGET_LOTS]
    same_lots = np.isclose(our_lots, their_lots, rtol=TOLERANCE, atol=0).all(axis=1)
    if (~same_lots).sum() > 1 + len(ours.orders) // 32:
        return "the lots"
    sides = [each.orders[same_lots].reshape(BY_SIDE) for each in (ours, theirs)]
    compared = {
        "the distances": (sides[0][..., LEVELS], sides[1][..., LEVELS], 0.0),
        "the support score": (ours.support, theirs.support, 1.0),
        "the wanted lots or another extra": (ours.extras, theirs.extras, 1.0),
    }
    for name, (a, b, least) in compared.items():
        if a.size and (abs(a - b) > TOLERANCE * np.maximum(abs(a).max(axis=0), least)).any():
            return name
    return None


def check_parity(model: Model, market_half: MarketHalf, account_half: AccountHalf, market: Market) -> None:
    for windows, accounts in BATCHES:
        inputs = sample_inputs(market, model.card.window, windows, accounts, seed=windows)
        expected = run_torch(market_half, account_half, inputs)
        if not all(np.isfinite(output).all() for output in expected):
            raise TrainingError("The policy gives NaN or infinity on real bars, so it was not exported.")
        try:
            found = model.run(inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise TrainingError(
                f"The exported policy fails on a batch of {accounts}, as happens when its code fixes the "
                f"batch size: {str(error).strip().splitlines()[0]}"
            ) from None
        if differing := disagreement(expected, found):
            raise TrainingError(
                f"The exported policy differs from torch in {differing} on a batch of {accounts}: it may use "
                "randomness, or a Python `if` on the size of the batch."
            )
    _check_rows_independent(model, inputs, found)


def _check_rows_independent(model: Model, inputs: Inputs, together: Outputs) -> None:
    """One batch holds later bars in a backtest, and other users' accounts in a server."""
    some = np.arange(0, len(inputs.accounts), 3)
    own = inputs.window[some]
    fewer = Inputs(
        inputs.bars[own], inputs.times[own], np.arange(len(some)), inputs.accounts[some], inputs.limits[some]
    )
    if differing := disagreement(Outputs(*(output[some] for output in together)), model.run(fewer)):
        raise TrainingError(
            f"The policy mixes the rows of a batch, so it could see the future: {differing} changed with "
            "the other rows. Look for a mean, a sum or a shift over the first dimension."
        )
