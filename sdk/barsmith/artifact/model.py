"""Running an artifact, whole or in its two halves. Nothing here imports torch."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from barsmith.artifact.manifest import CARD_KEY, Card
from barsmith.artifact.registry import Registry, Version
from barsmith.artifact.runtime import Session, open_session
from barsmith.errors import CorruptError, InputError
from barsmith.market.bars import Bars
from barsmith.market.clocks import clock
from barsmith.signature import MARKET_STATE, SIGNATURE_VERSION, Inputs, Outputs
from barsmith.storage import read_file, read_versioned

if TYPE_CHECKING:
    from barsmith.decide.decision import Decision
    from barsmith.market.market import Market

Array = NDArray[np.float64]
WINDOWS_A_CALL = 128  # small enough to stay in the processor's cache


class Model:
    """One ONNX file. `version` is its place in the registry, if it has one."""

    def __init__(self, content: bytes, version: Version | None = None, device: str = "cpu") -> None:
        self.content, self.version, self.device = content, version, device
        self.session = open_session(content, device)
        stored = self.session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
        if stored is None:
            raise CorruptError(
                "Barsmith did not export this ONNX file; `barsmith models import` takes others."
            )
        self.card = Card.parse(read_versioned(stored, SIGNATURE_VERSION, "This model's card"))
        self.clock = clock(self.card.clock)

    def __repr__(self) -> str:
        card = self.card
        return f"<Model {self.version or 'file'}: {card.algorithm}, {card.symbol.name} {card.timeframe}>"

    def run(self, inputs: Inputs) -> Outputs:
        return Outputs(*self.session.run(None, inputs._asdict()))

    def predict(self, bars: Any, *, account: Array | None = None, **options: Any) -> "Decision":
        """The decision after the last of `bars`, checked as a server checks it.

        `account` is a row of `ACCOUNT_COLUMNS`, flat by default. `options` are those of `open_market`.
        """
        from barsmith.decide.local import predict

        return predict(self, bars, account, **options)

    def encode(self, bars: Bars, before: NDArray[np.int64]) -> Array:
        """The market state as each of these bars opens."""
        states = []
        for start in range(0, len(before), WINDOWS_A_CALL):
            values, times = bars.windows(before[start : start + WINDOWS_A_CALL], self.card.window, self.clock)
            states += self._halves[0].run(None, {"bars": values, "times": times})
        return np.concatenate(states)

    def act(self, states: Array, window: NDArray[np.int64], accounts: Array, limits: Array) -> Outputs:
        feed = {MARKET_STATE: states, "window": window, "accounts": accounts, "limits": limits}
        return Outputs(*self._halves[1].run(Outputs._fields, feed))

    def open_market(self, bars: Any, **options: Any) -> "Market":
        """A market that this model can trade, or the reason why it cannot."""
        from barsmith.market.market import open_market

        market = open_market(bars, expected=self.card.symbol, **options)
        self.card.check_timeframe(market.bars)
        return market

    @cached_property
    def _halves(self) -> tuple[Session, Session]:
        import onnx
        from onnx.utils import Extractor

        extract = Extractor(onnx.load_from_string(self.content)).extract_model
        market = extract(list(Inputs._fields[:2]), [MARKET_STATE])
        account = extract([MARKET_STATE, *Inputs._fields[2:]], list(Outputs._fields))
        # One account at a time is far quicker on the CPU, whatever encodes the market.
        return open_session(market.SerializeToString(), self.device), open_session(
            account.SerializeToString()
        )


def load(model: "str | PathLike[str] | Version | Model", *, device: str = "cpu") -> Model:
    """`NAME`, `NAME@3`, `NAME@ALIAS`, or the path of an exported `.onnx` file."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike | Version):
        raise InputError(f"A model is a name such as 'eur@1' or an ONNX file, not a {type(model).__name__}.")
    if not isinstance(model, Version):
        if str(model).lower().endswith(".onnx"):
            if not Path(model).is_file():
                raise InputError(f"There is no file {model}.")
            return Model(read_file(Path(model)), device=device)
        model = Registry().resolve(str(model))
    return Model(model.read(), model, device)
