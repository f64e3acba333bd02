"""A seed that has been read, and its columns."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["text", "integer", "bigint", "float", "decimal", "boolean", "date", "timestamp", "timestamptz"]


@dataclass(frozen=True)
class SeedColumn:
    name: str
    kind: Kind
    precision: int = 0  # with `scale`, only for "decimal"
    scale: int = 0
    declared: str | None = None  # the user's own type; nothing is inferred, and `kind` is "text"


@dataclass(frozen=True)
class Seed:
    """A checked seed.

    `csv_path` is UTF-8 with a header, commas, doubled quotes and LF line ends. An unquoted empty field is
    null, and no value is the empty string.
    """

    columns: list[SeedColumn]
    row_count: int
    notes: list[str]
    csv_path: Path
    max_row_bytes: int  # no row of `csv_path` is longer; for loaders with a fixed buffer

    def rows(self) -> Iterator[list[str | None]]:
        with self.csv_path.open(encoding="utf-8", newline="") as file:
            records = csv.reader(file)
            next(records)
            for record in records:
                yield [cell or None for cell in record] or [None]
