"""Rows with fewer values than the header. dbt fills them with nulls; so do we, unless they show damage."""

from __future__ import annotations

from sqlmill.errors import DataError
from sqlmill.seeds.records import Batch


class ShortRows:
    def __init__(self, width: int) -> None:
        self.count = self.first_line = 0
        self._width = width
        self._previous_width = width

    def add(self, batch: Batch, any_short: bool) -> None:
        if not any_short:
            self._previous_width = self._width
            return
        for record in batch.records:
            if not "".join(record).strip():
                continue
            if len(record) < self._width:
                self._check(batch, record)
                self.count += 1
                self.first_line = self.first_line or batch.line_of(record.__eq__)
            self._previous_width = len(record)

    def _check(self, batch: Batch, record: list[str]) -> None:
        previous = self._previous_width
        if previous < self._width and previous + len(record) == self._width + 1:
            cause = "It seems to continue the row above. Put quotes around a value that holds a line break"
        elif len(record) == 1 and self._width > 2:
            cause = "Remove it if it is a remark, or else add the missing separators"
        elif not self.count and record is batch.records[-1] and not batch.text.endswith(("\n", "\r")):
            cause = "The file seems to be cut off. If it is whole, add the missing separators"
        else:
            return
        raise DataError(
            f"This row has only {len(record)} of the header's {self._width} values. {cause}.",
            line=batch.line_of(record.__eq__),
        )
