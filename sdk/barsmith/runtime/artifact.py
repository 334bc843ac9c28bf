"""Running an artifact, whole or in its two halves. Nothing here imports torch."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from barsmith.core.arrays import Array
from barsmith.core.errors import CorruptError
from barsmith.core.storage import read_versioned
from barsmith.market.bars import Bars
from barsmith.market.clocks import clock
from barsmith.market.market import Market
from barsmith.runtime.card import CARD_KEY, Card
from barsmith.runtime.sessions import InferenceSession, open_session
from barsmith.signature import MARKET_STATE, SIGNATURE_VERSION, Inputs, Outputs

WINDOWS_PER_CALL = 128  # small enough to stay in the processor's cache


class Artifact:
    """One ONNX file."""

    def __init__(self, content: bytes, device: str = "cpu") -> None:
        self.content, self.device = content, device
        self.session = open_session(content, device)
        stored = self.session.get_modelmeta().custom_metadata_map.get(CARD_KEY)
        if stored is None:
            raise CorruptError(
                "Barsmith did not export this ONNX file; `barsmith models import` takes other files."
            )
        self.card = Card.parse(read_versioned(stored, SIGNATURE_VERSION, "This model's card"))
        self.clock = clock(self.card.clock)

    def run(self, inputs: Inputs) -> Outputs:
        return Outputs(*self.session.run(None, inputs._asdict()))

    def encode(self, bars: Bars, before: NDArray[np.int64]) -> Array:
        """The market state as each of these bars opens."""
        states = []
        for start in range(0, len(before), WINDOWS_PER_CALL):
            chunk = before[start : start + WINDOWS_PER_CALL]
            values, times = bars.windows(chunk, self.card.window, self.clock)
            states += self._halves[0].run(None, {"bars": values, "times": times})
        return np.concatenate(states)

    def act(self, states: Array, window: NDArray[np.int64], accounts: Array, limits: Array) -> Outputs:
        feed = {MARKET_STATE: states, "window": window, "accounts": accounts, "limits": limits}
        return Outputs(*self._halves[1].run(Outputs._fields, feed))

    def open_market(self, bars: Any, **options: Any) -> Market:
        return self.card.open_market(bars, **options)

    @cached_property
    def _halves(self) -> tuple[InferenceSession, InferenceSession]:
        import onnx  # slow to import, and a server does not need it
        from onnx.utils import Extractor

        extract = Extractor(onnx.load_from_string(self.content)).extract_model
        market = extract(list(Inputs._fields[:2]), [MARKET_STATE])
        account = extract([MARKET_STATE, *Inputs._fields[2:]], list(Outputs._fields))
        encoder = open_session(market.SerializeToString(), self.device)
        return encoder, open_session(account.SerializeToString())  # one account is much faster on the CPU
