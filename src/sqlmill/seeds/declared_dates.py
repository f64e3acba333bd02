"""Columns declared as dates or timestamps. A database would read 01.02.2024 month first, or not at all."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sqlmill.seeds.columns import DeclaredColumn, InvalidValue, TypedColumn

_YEAR_LAST = re.compile(r"\s*(\d\d?)([-./]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?:,?( .*))?\s*")
_TIME_OF_DAY = re.compile(r"[ T](?=\d\d?:)[0:.]*[1-9]")
_FIRST_SHORT_YEAR = 1970  # as in PostgreSQL


class DeclaredDates(DeclaredColumn):
    def __init__(self, name: str, declared: str, delimiter: str) -> None:
        super().__init__(name, declared)
        self._delimiter = delimiter
        self._examples: dict[str, str] = {}  # the first value of each form

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        super().add(cells, may_hold_null_word)
        examples = self._examples
        if self.declared.lower() == "date" and "time" not in examples and ":" in "".join(cells):
            examples.update(("time", cell) for cell in cells[::-1] if _TIME_OF_DAY.search(cell))
        for found in filter(None, map(_YEAR_LAST.fullmatch, cells)):
            self._needs_normalizing = True
            first, mark, second, year, _ = found.groups()
            if len(year) == 2:
                examples.setdefault("short year", found.string)
                if mark != "." and int(first) > 12:
                    raise InvalidValue(self.name, {found.string}, "could start with the day or with the year")
            order = "month" if int(second) > 12 else "day" if mark == "." or int(first) > 12 else "either"
            if order != "either" or int(first) != int(second):
                examples.setdefault(order, found.string)

    def finish(self, file_marks: set[str]) -> TypedColumn:
        examples, notes = self._examples, []
        if "day" in examples and "month" in examples:
            fault = f"has the month first, but {examples['day']!r} has the day first"
            raise InvalidValue(self.name, {examples["month"]}, fault)
        if order := next((order for order in ("day", "month") if order in examples), None):
            notes.append(f"Column '{self.name}' is read with the {order} first, as in '{examples[order]}'.")
        elif example := examples.get("either"):
            # The database's order is dbt's result, but is month first where these files have the day first.
            if self._delimiter == ";" or "," in file_marks:
                raise InvalidValue(self.name, {example}, "could start with the day or with the month")
            notes.append(f"In column '{self.name}', the database decides whether '{example}' has the month first.")
        if example := examples.get("short year"):
            notes.append(f"In column '{self.name}', years as in '{example}' lie between 1970 and 2069.")
        if example := examples.get("time"):
            notes.append(f"Column '{self.name}' is declared a date, so it keeps only the day of '{example}'.")
        return super().finish(file_marks)._replace(notes=notes)

    def _normalize(self, cell: str) -> str:
        if not (found := _YEAR_LAST.fullmatch(cell)):
            return super()._normalize(cell)
        first, _, second, year, time = found.groups("")
        if len(year) == 2:
            year = str(_FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100)
        if "month" in self._examples:
            first, second = second, first
        elif "day" not in self._examples and "either" in self._examples:
            return f"{first}/{second}/{year}{time}"
        return f"{year}-{second:0>2}-{first:0>2}{time}"
