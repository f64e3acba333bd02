"""Finding a column's type from its cells, and how to write them for that type."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlmill.seeds.candidates import Booleans, Candidate, Dates, IsoTimestamps, Numbers, Timestamps, all_match, join
from sqlmill.seeds.codes import CodeCheck
from sqlmill.seeds.seed import SeedColumn

_is_number = re.compile(r"-?(?:0|[1-9][\d,.]*)(?:[.,]\d+)?", re.ASCII).fullmatch
_OTHER_DATE = r"(?:\d\d?[-./ ] ?(?:\d\d?|[A-Z][a-z]{2,8})[-./ ] ?\d{4}|\d{4}[./]\d\d[./]\d\d)(?: [\d:]+)?"
_DECIMAL_COMMA = r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?"

# In text, `Null` is a surname and spaces are content. Among numbers or dates, neither can be a value.
NULL_WORDS = frozenset({"null", "NULL"})


def is_null(stripped: str) -> bool:
    return stripped.lower() in ("", "null")


class TypedColumn(NamedTuple):
    column: SeedColumn
    normalize: Callable[[str], str] | None  # None if every cell can stay as it is; null is ""
    notes: Sequence[str] = ()


class InvalidValue(Exception):
    def __init__(self, column: str, cells: set[str], fault: str) -> None:
        self.column, self.cells, self.fault = column, cells, fault


def normalize_text(cell: str) -> str:
    return "" if cell in NULL_WORDS else cell


def normalize_with(canonical: Callable[[str], str]) -> Callable[[str], str]:
    def normalize(cell: str) -> str:
        value = cell.strip()
        return "" if is_null(value) else canonical(value)

    return normalize


class InferredColumn:
    """Starts with every candidate, and drops each at the first value that it cannot take."""

    def __init__(self, name: str, delimiter: str) -> None:
        self.name, self._delimiter = name, delimiter
        self._codes = CodeCheck(name)
        self._why_text: str | None = None
        self._has_decimal_commas = False
        self._candidates: list[Candidate] = [Numbers(".")]
        if delimiter in ";\t":  # how spreadsheets separate values where the comma is the decimal mark
            self._candidates.append(Numbers(",", is_expected=delimiter == ";"))
        self._candidates += [Booleans(), Dates(), Timestamps(), IsoTimestamps()]
        self._has_null_word = self._has_value = self._has_padding = self._has_null_name = False

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        if may_hold_null_word and not self._has_null_word:
            self._has_null_word = not NULL_WORDS.isdisjoint(cells)
        if not self._candidates:
            return
        values = set(cells)
        values.difference_update(NULL_WORDS, [""])
        if not values:
            return
        joined = join(values)
        were_numbers = self._has_value and isinstance(self._candidates[0], Numbers)
        unchecked = [candidate for candidate in self._candidates if not candidate.accept_canonical(values, joined)]
        if len(unchecked) < len(self._candidates):
            self._has_value = True
        if unchecked:
            stripped = set(map(str.strip, values))
            non_null = {value for value in stripped if not is_null(value)}
            self._has_padding |= non_null != values
            self._has_value |= bool(non_null)
            self._has_null_name |= any(stripped - non_null - NULL_WORDS)
            self._candidates = [each for each in self._candidates if each not in unchecked or each.accept(non_null)]
            joined = join(non_null)
            if not self._candidates:
                self._explain_text(non_null, were_numbers)
        if self._candidates:
            self._codes.add(joined)

    def _explain_text(self, values: set[str], were_numbers: bool) -> None:
        """Find the cause, if a reader would take the column for numbers or dates."""
        joined, others = join(values), [value for value in values if not _is_number(value)]
        if all_match(_OTHER_DATE)(joined):
            self._why_text = f"{min(values)!r} is not written as YYYY-MM-DD. `column_types` can make it a date"
        elif "," in joined and all_match(_DECIMAL_COMMA)(joined):
            self._has_decimal_commas = True
            example = min(value for value in values if "," in value)
            self._why_text = f"{example!r} could be a list. `column_types` can make it a number"
        elif others and (were_numbers or len(others) * 2 < len(values)):
            self._why_text = f"{min(others)[:60]!r} is not a plain number"

    def is_empty(self) -> bool:
        return bool(self._candidates) and not (self._has_value or self._has_null_name)

    def proven_marks(self) -> set[str]:
        if self._has_decimal_commas:
            return {","}
        marks = {each.mark for each in self._candidates if isinstance(each, Numbers) and each.proves_mark}
        return set() if self._codes.example() else marks

    def finish(self, file_marks: set[str]) -> TypedColumn:
        """`file_marks` are the decimal marks that any column of the file proves."""
        if not self._candidates or (self._has_null_name and not self._has_value):
            return self._as_text(self._why_text)
        candidate = self._candidates[0]
        if isinstance(candidate, Numbers) and (code := self._codes.example()):
            return self._as_text(f"'{code}' seems to be a code. `column_types` can make it a number")
        if isinstance(candidate, Numbers) and candidate.ambiguous and not candidate.proves_mark:
            is_usual = self._delimiter != ";" and "," not in candidate.ambiguous
            marks = file_marks or ({"."} if is_usual else set())
            fitting = [each for each in self._candidates if isinstance(each, Numbers) and {each.mark} == marks]
            if not fitting:
                return self._as_text(f"the mark in '{candidate.ambiguous}' could separate either thousands or decimals")
            candidate = fitting[0]
        column_type = candidate.column_type()
        if column_type is None:
            return self._as_text(None)
        is_changed = candidate.needs_normalizing or self._has_padding or self._has_null_word
        normalize = normalize_with(candidate.canonical) if is_changed else None
        return TypedColumn(SeedColumn(self.name, *column_type), normalize)

    def _as_text(self, cause: str | None) -> TypedColumn:
        notes = [f"Column '{self.name}' is text, since {cause}."] if cause else []
        return TypedColumn(SeedColumn(self.name, "text"), normalize_text if self._has_null_word else None, notes)


class DeclaredColumn:
    """A type that we need not understand, such as a boolean or JSON."""

    def __init__(self, name: str, declared: str) -> None:
        self.name, self.declared = name, declared
        self._needs_normalizing = False

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        values = set(cells) - {""}
        if not self._needs_normalizing:
            stripped = set(map(str.strip, values))
            self._needs_normalizing = stripped != values or not {"", "null"}.isdisjoint(map(str.lower, stripped))

    def proven_marks(self) -> set[str]:
        return set()

    def finish(self, file_marks: set[str]) -> TypedColumn:
        column = SeedColumn(self.name, "text", declared=self.declared)
        return TypedColumn(column, self._normalize if self._needs_normalizing else None)

    def _normalize(self, cell: str) -> str:
        return "" if is_null(cell.strip()) else cell
