"""Train trading strategies on your bars, export one ONNX file, serve it over gRPC."""

from typing import TYPE_CHECKING

from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith.errors import BarsmithError as BarsmithError
    from barsmith.market.reading import read_bars as read_bars

__getattr__, __dir__, __all__ = exports(
    __name__,
    {
        "errors": ["BarsmithError"],
        "market.reading": ["read_bars"],
    },
)
