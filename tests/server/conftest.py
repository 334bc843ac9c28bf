import numpy as np
import pytest

from barsmith.client import Question
from barsmith.signature import flat_account
from barsmith_server import running

LIMITS = np.array([1e-5, 1.0, 0.01, 500, 0.01, 0])


@pytest.fixture
def server(rule):
    with running(journal_mb=16) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def ask(bars):
    """A good question about the window before bar `at`, with any argument of `Question.of` replaced."""
    values = bars[["open", "high", "low", "close", "volume"]].to_numpy()
    times = bars.index.to_numpy("datetime64[s]").astype(np.int64)

    def arguments(at=1500, length=256, **changes):
        return {
            "model": "rule@1",
            "bars": values[at - length : at].copy(),
            "times": times[at - length : at].copy(),
            "accounts": flat_account(10_000),
            "limits": LIMITS.copy(),
            "symbol": "EURUSD",
            "timeframe": "H1",
            "clock": "NY+7",
        } | changes

    def ask(*place, **changes):
        return Question.of(**arguments(*place, **changes))

    ask.arguments = arguments
    return ask
