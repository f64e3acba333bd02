"""One pass over a file, which checks every row and types every column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from typing import TextIO

from sqlmill.errors import DataError
from sqlmill.seeds.columns import DeclaredColumn, InferredColumn, InvalidValue, TypedColumn
from sqlmill.seeds.declared import declared_column
from sqlmill.seeds.header import refuse_second_header
from sqlmill.seeds.layout import DELIMITERS, column_names, find_layout, match_types
from sqlmill.seeds.records import Batch, read_batches
from sqlmill.seeds.short_rows import ShortRows
from sqlmill.seeds.totals import check_totals


class Scan:
    def __init__(self, file: TextIO, delimiter: str | None, column_types: Mapping[str, str]) -> None:
        self.layout = layout = find_layout(file, delimiter)
        self.notes: list[str] = []
        if delimiter is None and layout.delimiter in DELIMITERS.keys() - {","}:
            self.notes.append(f"Read as separated by {DELIMITERS[layout.delimiter]}.")
        if layout.has_title:
            self.notes.append(f"Skipped the lines above the header, which is on line {layout.lines_above + 1}.")

        batches = read_batches(file, layout)
        header = next(batches, None)
        if header is None or not "".join(header.records[0]).strip():
            raise DataError("The file has no header. Its first line must name the columns.", line=1)
        self.width = len(header.records[0])
        self._header = header.records[0]
        names = column_names(self._header)
        types, notes = match_types(names, column_types)
        self.notes += notes
        refuse_second_header(layout.first_rows, {at for at, name in enumerate(names) if name in types})
        if self.width > 1 and all(cell.startswith(" ") for row in layout.first_rows for cell in row.cells[1:]):
            self.notes.append("A space follows each separator. Text values keep it, as in dbt.")
        self._columns: list[InferredColumn | DeclaredColumn] = [
            declared_column(name, types[name], layout.delimiter)
            if name in types
            else InferredColumn(name, layout.delimiter)
            for name in names
        ]

        is_first_line = not layout.lines_above and "\n" not in "".join(names)
        self.is_plain = is_first_line and names == self._header and header.is_plain()
        self.longest_batch = len(header.text)
        self.row_count = self._empty_rows = self._empty_at_end = 0
        self._short_rows = ShortRows(self.width)
        self._last_row = [""]
        try:
            for batch in batches:
                self._add(batch)
            self.typed_columns = self._finish()
        except InvalidValue as invalid:
            raise self._locate(file, names.index(invalid.column), invalid) from None
        self.notes += check_totals(self._last_row, self.typed_columns, self._body(file))

    def _body(self, file: TextIO) -> Iterator[Batch]:
        return islice(read_batches(file, self.layout), 1, None)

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
        self._last_row = next(filter(any, reversed(rows)), self._last_row)
        for column, cells in zip(self._columns, zip(*rows, strict=True), strict=True):
            column.add(cells, may_hold_null_word)

    def _count_empty_rows(self, batch: Batch, rows: list[list[str]]) -> None:
        empty = [""] * self.width
        self._empty_rows += rows.count(empty)
        if self.width == 1:  # a quoted "" is how programs write a null that they mean
            at_end = sum(1 for _ in takewhile(lambda record: not record, reversed(batch.records)))
        else:
            at_end = sum(1 for _ in takewhile(empty.__eq__, reversed(rows)))
        self._empty_at_end = at_end + (self._empty_at_end if at_end == len(rows) else 0)

    def _locate(self, file: TextIO, position: int, invalid: InvalidValue) -> DataError:
        cells = ((batch, row[position]) for batch in self._body(file) for row in batch.rows(self.width))
        batch, cell = next(found for found in cells if found[1] in invalid.cells)
        shown = cell if len(cell) <= 60 else cell[:60] + "..."
        return DataError(
            f"The value {shown!r} in column '{invalid.column}' {invalid.fault}. "
            "Change the value, or the column's entry in `column_types`.",
            line=batch.line_of(lambda record: record[position : position + 1] == [cell]),
        )

    def _finish(self) -> list[TypedColumn]:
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
        self._drop_unnamed_columns()
        marks = {mark for column in self._columns for mark in column.proven_marks()}
        typed_columns = [column.finish(marks) for column in self._columns]
        self.notes += [note for typed in typed_columns for note in typed.notes]
        self.is_plain = self.is_plain and not any(typed.normalize for typed in typed_columns)
        return typed_columns

    def _drop_unnamed_columns(self) -> None:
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
