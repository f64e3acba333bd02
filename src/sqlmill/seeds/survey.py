"""One pass over a file, which checks every row and settles every column."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile
from typing import TextIO

from sqlmill.errors import DataError
from sqlmill.seeds.columns import InferredColumn, Outcome
from sqlmill.seeds.declared import DeclaredColumn, UnfitValue, declared_column
from sqlmill.seeds.layout import DELIMITERS, column_names, find_layout
from sqlmill.seeds.records import Batch, read_batches
from sqlmill.seeds.short_rows import ShortRows


class Survey:
    def __init__(self, file: TextIO, delimiter: str | None, column_types: Mapping[str, str]) -> None:
        self.layout = layout = find_layout(file, delimiter)
        self.notes: list[str] = []
        if delimiter is None and layout.delimiter in DELIMITERS.keys() - {","}:
            self.notes.append(f"Read as separated by {DELIMITERS[layout.delimiter]}.")
        if layout.has_title:
            self.notes.append(f"Skipped a title above the header, which is on line {layout.lines_above + 1}.")

        batches = read_batches(file, layout)
        header = next(batches, None)
        if header is None or not "".join(header.records[0]).strip():
            raise DataError("The file has no header. Its first line must name the columns.", line=1)
        self.width = len(header.records[0])
        self._header = header.records[0]
        names = column_names(self._header)
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        marks = ".," if layout.delimiter == ";" else "."
        types = {str(name).strip(): declared for name, declared in column_types.items()}
        self._columns: list[InferredColumn | DeclaredColumn] = [
            declared_column(name, types[name], marks) if name in types else InferredColumn(name, marks)
            for name in names
        ]

        is_first_line = not layout.lines_above and "\n" not in "".join(names)
        self.is_plain = is_first_line and names == self._header and header.is_plain()
        self.longest_batch = len(header.text)
        self.row_count = self._empty_rows = self._empty_at_end = 0
        self._short_rows = ShortRows(self.width)
        for batch in batches:
            self._add(batch)
        self.outcomes = self._finish()

    def _add(self, batch: Batch) -> None:
        rows = batch.rows(self.width)
        self.is_plain = self.is_plain and rows is batch.records and batch.is_plain()
        self.longest_batch = max(self.longest_batch, len(batch.text))
        if not rows:
            return
        self.row_count += len(rows)
        self._count_empty_rows(batch, rows)
        self._short_rows.add(batch, any_short=rows is not batch.records)
        may_hold_null_word = "null" in batch.text or "NULL" in batch.text
        for position, cells in enumerate(zip(*rows, strict=True)):
            try:
                self._columns[position].add(cells, may_hold_null_word)
            except UnfitValue as unfit:
                raise self._refusal(batch, rows, position, unfit) from None

    def _count_empty_rows(self, batch: Batch, rows: list[list[str]]) -> None:
        empty = [""] * self.width
        self._empty_rows += rows.count(empty)
        if self.width == 1:  # a quoted "" is how programs write a null that they mean
            at_end = sum(1 for _ in takewhile(lambda record: not record, reversed(batch.records)))
        else:
            at_end = sum(1 for _ in takewhile(empty.__eq__, reversed(rows)))
        self._empty_at_end = at_end + (self._empty_at_end if at_end == len(rows) else 0)

    def _refusal(self, batch: Batch, rows: list[list[str]], position: int, unfit: UnfitValue) -> DataError:
        cell = next(row[position] for row in rows if row[position] in unfit.cells)
        shown = cell if len(cell) <= 60 else cell[:60] + "..."
        return DataError(
            f"The value {shown!r} in column '{self._columns[position].name}' {unfit.fault}. "
            "Change the value, or the column's entry in `column_types`.",
            line=batch.line_of(lambda record: record[position : position + 1] == [cell]),
        )

    def _finish(self) -> list[Outcome]:
        if dropped := self._empty_at_end:
            self.row_count -= dropped
            self.is_plain = False
            self.notes.append(f"Dropped {_rows(dropped, 'empty')} at the end of the file.")
        if kept := self._empty_rows - dropped:
            self.notes.append(f"Kept {_rows(kept, 'empty')} as nulls.")
        if self._short_rows.count:
            self.notes.append(
                f"Filled the end of {_rows(self._short_rows.count, 'short')} with nulls, "
                f"first on line {self._short_rows.first_line}."
            )
        self._settle_names()
        marks = {mark for column in self._columns for mark in column.proven_marks()}
        outcomes = [column.finish(marks) for column in self._columns]
        self.notes += [outcome.note for outcome in outcomes if outcome.note]
        self.is_plain = self.is_plain and not any(outcome.respell for outcome in outcomes)
        return outcomes

    def _settle_names(self) -> None:
        """Drop the columns that trailing separators make, and say which others were given a name."""
        for cell, column in zip(self._header[::-1], self._columns[::-1], strict=True):
            if cell.strip() or not (isinstance(column, InferredColumn) and column.is_empty()):
                break
            self._columns.pop()
        if len(self._columns) < self.width:
            self.notes.append(f"Dropped what follows column {len(self._columns)}: it has no name and no values.")
        for number, (cell, column) in enumerate(zip(self._header, self._columns, strict=False), 1):
            if column.name != cell.strip():
                fault = f"repeats the name '{cell.strip()}'" if cell.strip() else "has no name"
                self.notes.append(f"Column {number} {fault}, so it is called '{column.name}'.")


def _rows(count: int, adjective: str) -> str:
    return f"{count:,} {adjective} row{'' if count == 1 else 's'}"
