"""Tables with a row for each bar, as each fold sees them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from barsmith.sim.tables import ROWS_AT_ONCE


class States:
    """Tables side by side. Each is [folds, rows, width], or [1, rows, width] if all folds see the same."""

    def __init__(self, *tables: Tensor) -> None:
        self.tables, self.device = tables, tables[0].device
        self.folds, self.width = max(map(len, tables)), sum(table.shape[2] for table in tables)

    def at(self, fold: Tensor, rows: Tensor) -> Tensor:
        found = [
            torch.embedding(each.flatten(0, 1), rows + fold % len(each) * each.shape[1])
            for each in self.tables
        ]
        return found[0] if len(found) == 1 else torch.cat(found, dim=-1)

    def last(self, folds: int) -> "States":
        return States(*(table[-folds:] for table in self.tables))


@torch.no_grad()
def table_of(modules: Sequence[Callable[[Tensor], Tensor]], states: Tensor) -> Tensor:
    """[folds, rows, width]: each fold's module on each row of its `states`."""
    tables = states.expand(len(modules), -1, -1)
    return torch.stack(
        [
            torch.cat([*map(each, table.split(ROWS_AT_ONCE))])
            for each, table in zip(modules, tables, strict=True)
        ]
    )
