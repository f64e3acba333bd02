"""A file's records in batches, so that the work on cells is done a column at a time."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import TextIO

from sqlmill.errors import DataError
from sqlmill.seeds.layout import Layout

MAX_CELL_CHARACTERS = 16_000_000
_BATCH_CHARACTERS = 64_000  # small enough to stay in the processor's cache
_BATCH_ROWS = 1_000

# The csv module has one limit for the whole process.
csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))

# Quotes only around whole cells, and none around nothing: databases read `""` as text, not null.
_PLAIN_QUOTING = re.compile(r'(?:[^"]*+(?<![^,\n])"(?!"[,\n]|"\Z)[^"]*+(?:""[^"]*+)*+")*+[^"]*+')


@dataclass(frozen=True)
class Batch:
    records: list[list[str]]
    text: str  # as written
    first_line: int
    delimiter: str

    def line_of(self, wanted: Callable[[list[str]], object]) -> int:
        """The line on which the first wanted record starts. It parses again, so it is for messages."""
        records, above = csv.reader(io.StringIO(self.text, newline=""), delimiter=self.delimiter), 0
        for record in records:
            if wanted(record):
                break
            above = records.line_num
        return self.first_line + above

    def is_plain(self) -> bool:
        """Whether databases split this text into the same cells as we do."""
        text = self.text
        if self.delimiter != "," or "\r" in text or ("\\" in text and "\\." in text):
            return False
        return '"' not in text or bool(_PLAIN_QUOTING.fullmatch(text))

    def rows(self, width: int) -> list[list[str]]:
        """The records, each with `width` cells. A blank line is a null if there is one column."""
        if set(map(len, self.records)) == {width}:
            return self.records
        rows = []
        for record in self.records:
            if len(record) > width and "".join(record).strip():
                raise self._too_wide(record, width)
            if width == 1 or len(record) > 1 or "".join(record).strip():
                rows.append(record[:width] + [""] * (width - len(record)))
        return rows

    def _too_wide(self, record: list[str], width: int) -> DataError:
        fix = f"Put quotes around a value that holds {self.delimiter!r}"
        if any(cell.startswith(' "') for cell in record):
            fix = "Remove the space before the opening quote"
        elif not "".join(record[width:]).strip():
            fix += ", or remove the last separator"
        elif width == 1:
            fix += ", or remove the title above the header"
        return DataError(
            f"This row has {len(record)} values, but the header has {width}. {fix}.",
            line=self.line_of(record.__eq__),
        )


def read_batches(file: TextIO, layout: Layout) -> Iterator[Batch]:
    """The header in a batch of its own, then the rest."""
    file.seek(0)
    lines, written = tee(islice(file, layout.lines_above, None))
    reader = csv.reader(lines, delimiter=layout.delimiter, strict=True)
    size = 1
    while True:
        done = reader.line_num
        first_line = layout.lines_above + done + 1
        try:
            records = list(islice(reader, size))
        except csv.Error as error:
            raise _broken(error, islice(written, reader.line_num - done), first_line, layout) from None
        if not records:
            return
        batch = Batch(records, "".join(islice(written, reader.line_num - done)), first_line, layout.delimiter)
        if "\0" in batch.text:
            raise DataError(
                "This row holds a NUL character, which databases cannot store. If the file is UTF-16 "
                "without a byte order mark, set the seed's `encoding` config to utf-16-le.",
                line=batch.line_of(lambda record: "\0" in "".join(record)),
            )
        yield batch
        size = max(1, min(size * 8, _BATCH_ROWS, size * _BATCH_CHARACTERS // len(batch.text)))


def _broken(error: csv.Error, lines: Iterator[str], first_line: int, layout: Layout) -> DataError:
    records, above = csv.reader(lines, delimiter=layout.delimiter, strict=True), 0
    try:
        for _ in records:
            above = records.line_num
    except csv.Error:
        pass
    if "field limit" in str(error):
        cause = f"A value is longer than {MAX_CELL_CHARACTERS:,} characters, or its quote is never closed."
    elif "end of data" in str(error):
        cause = "A quote opens in this row and is never closed."
    else:
        cause = (
            "A quoted value in this row is not closed, or text follows its closing quote. "
            'Write a quote inside a value as "".'
        )
    return DataError(cause, line=first_line + above)
