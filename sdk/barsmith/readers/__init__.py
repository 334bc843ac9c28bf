"""Bar files (`bars`) and trade histories (`trades`), read into the types of `market`.

1. `files` and `text` make a `table` of cells; `head`, `columns` and `names` find what is where.
2. `times`, `dates` and `numbers` turn the cells into checked `rows`.
3. `pipeline` takes them through `adjustments`, `joining`, `repairs`, the clock (`zones`) and `resampling`.
4. `bars` makes the DataFrame, and `summary` the report.
5. `markets` adds the symbol and the user's terms.
"""
