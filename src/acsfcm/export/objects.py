"""Tables of measurements as CSV."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from acsfcm.io.spreadsheet import write_csv
from acsfcm.measure.columns import Table
from acsfcm.methods.result import Segmentation
from acsfcm.threads import spans

_ROWS_AT_ONCE = 1 << 14


def cells(name: str, column: NDArray[Any]) -> list[Any]:
    """A column as Python values, without digits that mean nothing."""
    if column.dtype.kind != "f":
        return column.tolist()
    if name.startswith("centroid"):
        return column.round(2).tolist()
    digits = 11 if name.startswith("map") else 7
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in column.tolist()]


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    for rows in spans(len(next(iter(table.values()))), _ROWS_AT_ONCE):
        yield from zip(*(cells(name, column[rows]) for name, column in table.items()), strict=True)


def write_tables(tables: Iterable[Table], path: Path) -> None:
    """Write one or more tables with the same columns, one below the other."""
    first = next(tables := iter(tables))
    write_csv(path, list(first), chain.from_iterable(map(_rows, chain([first], tables))))


def write_objects_table(result: Segmentation, path: Path) -> None:
    assert result.objects
    write_tables([result.objects.table], path)
