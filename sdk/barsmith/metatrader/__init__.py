"""Trading in MetaTrader 5.

MQL5/        the EA, its includes and the export script, laid out as in a terminal's data folder
strategy     the settings that the EA and the bridge share
installing   puts the EA and a model in a terminal
agreement    compares decisions on the broker's feed and on the training one
terminal     a running terminal, through the MetaTrader5 package; `fetching` saves its bars
bridge       the EA's work done from Python, with `sources` of decisions, `state` and `orders`
"""
