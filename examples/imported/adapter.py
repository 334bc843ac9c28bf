"""An adapter for `barsmith models import`, for a classifier that gives scores for down, flat and up."""

from typing import ClassVar

from barsmith import Adapter


class Classifier(Adapter):
    settings: ClassVar = {"features": ["candle", "rsi"], "history": 5}

    def encode(self, bars):
        chances = self.network(self.observe(bars)).softmax(dim=1)
        return chances[:, 2] - chances[:, 0]  # a position from -1 to 1
