"""CSV files that open properly in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

_FORMULA_STARTS = ("=", "+", "-", "@")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r")
    )
    return f"'{cell}" if is_formula else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows; pass numbers as numbers, since text that starts like a formula gets an apostrophe."""
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)
