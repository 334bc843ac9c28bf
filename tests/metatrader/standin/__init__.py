"""A strict stand-in for MetaTrader, which cannot run in these tests.

broker     prices, positions and deals, kept with none of the simulator's code; also the MetaTrader5 package
compiler   rewrites the few forms of MQL5 that are not C++, and builds the result with g++ against the headers
program    loads what was built, and answers its calls to the terminal
"""
