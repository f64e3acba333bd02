"""What is learnt about a column from its cells, and how they are then written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlmill.seeds.readings import Booleans, Dates, IsoTimestamps, Numbers, Reading, Timestamps, join
from sqlmill.seeds.seed import SeedColumn

# In text, `Null` is a surname and spaces are content. Among numbers or dates, neither can be a value.
NULL_WORDS = frozenset({"null", "NULL"})


def is_null(stripped: str) -> bool:
    return stripped.lower() in ("", "null")


@dataclass(frozen=True)
class Outcome:
    column: SeedColumn
    respell: Callable[[str], str] | None  # None if every cell can stay as it is; null is ""
    note: str | None = None


def respell_text(cell: str) -> str:
    return "" if cell in NULL_WORDS else cell


def respell_with(canonical: Callable[[str], str]) -> Callable[[str], str]:
    def respell(cell: str) -> str:
        value = cell.strip()
        return "" if is_null(value) else canonical(value)

    return respell


class InferredColumn:
    """Starts with every reading, and drops each at the first value that it cannot take."""

    def __init__(self, name: str, decimal_marks: str) -> None:
        self.name, self._decimal_marks = name, decimal_marks
        self._readings: list[Reading] = [*map(Numbers, decimal_marks)]
        self._readings += [Booleans(), Dates(), Timestamps(), IsoTimestamps()]
        self._has_null_word = self._has_value = self._has_padding = self._has_null_name = False

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        if may_hold_null_word and not self._has_null_word:
            self._has_null_word = not NULL_WORDS.isdisjoint(cells)
        if not self._readings:
            return
        values = set(cells)
        values.difference_update(NULL_WORDS, [""])
        if not values:
            return
        joined = join(values)
        unsure = [reading for reading in self._readings if not reading.admit_canonical(values, joined)]
        if len(unsure) < len(self._readings):
            self._has_value = True
        if unsure:
            stripped = set(map(str.strip, values))
            meant = {value for value in stripped if not is_null(value)}
            self._has_padding |= meant != values
            self._has_value |= bool(meant)
            self._has_null_name |= any(stripped - meant - NULL_WORDS)
            self._readings = [each for each in self._readings if each not in unsure or each.admit(meant)]

    def is_empty(self) -> bool:
        return bool(self._readings) and not (self._has_value or self._has_null_name)

    def proven_marks(self) -> set[str]:
        return {each.mark for each in self._readings if isinstance(each, Numbers) and each.proves_mark}

    def finish(self, file_marks: set[str]) -> Outcome:
        """`file_marks` are the decimal marks that any column of the file proves."""
        text = SeedColumn(self.name, "text")
        respell = respell_text if self._has_null_word else None
        if not self._readings or (self._has_null_name and not self._has_value):
            return Outcome(text, respell)
        reading = self._readings[0]
        if isinstance(reading, Numbers) and reading.doubtful and not reading.proves_mark:
            only_points = self._decimal_marks == "." and "," not in reading.doubtful
            marks = {"."} if only_points else file_marks
            fitting = [each for each in self._readings if isinstance(each, Numbers) and {each.mark} == marks]
            if not fitting:
                note = (
                    f"Column '{self.name}' is text, since the mark in '{reading.doubtful}' "
                    "could separate either thousands or decimals."
                )
                return Outcome(text, respell, note)
            reading = fitting[0]
        column_type = reading.column_type()
        if column_type is None:
            return Outcome(text, respell)
        respelt = reading.respelt or self._has_padding or self._has_null_word
        return Outcome(SeedColumn(self.name, *column_type), respell_with(reading.canonical) if respelt else None)
