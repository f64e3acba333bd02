"""Writing a scanned file again, in the one form that every engine loads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TextIO

from sqlmill.seeds.records import read_batches
from sqlmill.seeds.scan import Scan

# PostgreSQL takes an unquoted `\.` alone on a line for the end of the data.
_NEEDS_QUOTES = (",", '"', "\n", "\r", "\\")


def write_canonical(source: TextIO, scan: Scan, target: TextIO) -> int:
    """Returns a length in characters that no row exceeds."""
    # DuckDB takes the first line break that it sees, even a quoted one, for the file's line end.
    names = [" ".join(typed.column.name.splitlines()) for typed in scan.typed_columns]
    longest = target.write(",".join(_quoted(names)) + "\n")
    batches = read_batches(source, scan.layout)
    next(batches)
    wanted = scan.row_count
    for batch in batches:
        if rows := batch.rows(scan.width)[:wanted]:
            wanted -= len(rows)
            columns = [
                _quoted(_normalized(cells, typed.normalize))
                for typed, cells in zip(scan.typed_columns, zip(*rows, strict=True), strict=False)
            ]
            longest = max(longest, target.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n"))
    return longest


def _normalized(cells: Sequence[str], normalize: Callable[[str], str] | None) -> Sequence[str]:
    if normalize is None:
        return cells
    spellings = {cell: normalize(cell) for cell in set(cells)}
    return list(map(spellings.__getitem__, cells))


def _quoted(cells: Sequence[str]) -> Sequence[str]:
    joined = "\0".join(cells)
    if not any(special in joined for special in _NEEDS_QUOTES):
        return cells
    return [cell and f'"{cell}"' for cell in joined.replace('"', '""').split("\0")]
