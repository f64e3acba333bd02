"""Columns whose type the user gave. The database reads their values; we refuse those it would cut."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from decimal import Decimal

from sqlmill.seeds.candidates import GROUPED, all_match, join, with_decimal_point
from sqlmill.seeds.columns import NULL_WORDS, DeclaredColumn, InvalidValue, TypedColumn, is_null, normalize_text
from sqlmill.seeds.declared_dates import DeclaredDates

_TYPE = re.compile(r"\s*([a-z][a-z0-9_ ]*?)\s*(?:\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\))?\s*")
_INTEGER = re.compile(r"u?(?:tiny|small|medium|big|huge|byte)?int(?:eger|\d+)?|(?:small|big)?serial|long|short")
_DECIMAL = re.compile(r"(?:big)?(?:numeric|decimal)|dec|number")
_FLOAT = re.compile(r"float(?:4|8|64)?|real|double(?: precision)?")
_TEXT = re.compile(r"n?(?:var|bp)?char(?:acter)?2?(?: varying)?|text|string")
_NUMBER = re.compile(r"[-+]?(?=\.?\d)[\d_]*+\.?[\d_]*+(?:[eE][-+]?\d{1,4})?", re.ASCII)  # DuckDB reads 1_000
_MOMENT = re.compile(r"date|(?:timestamp|(?:small)?datetime)[^\[]*")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_WITH_MARK = {mark: re.compile(rf"[-+]?\d*[{mark}]\d+|{grouped}", re.ASCII) for mark, grouped in GROUPED.items()}


class _Text(DeclaredColumn):
    def __init__(self, name: str, declared: str, length: int | None) -> None:
        super().__init__(name, declared)
        self._length = length

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        self._needs_normalizing |= may_hold_null_word and not NULL_WORDS.isdisjoint(cells)
        if self._length is not None and max(map(len, cells)) > self._length:
            too_long = {cell for cell in cells if len(cell) > self._length} - NULL_WORDS
            if too_long:
                raise InvalidValue(self.name, too_long, f"is too long for {self.declared}")

    def _normalize(self, cell: str) -> str:
        return normalize_text(cell)


class _Number(DeclaredColumn):
    """Keeps `scale` decimal places, or any number of them if that is None.

    To declare decimal places is to ask for rounding. A type without any would turn a value into another whole number.
    """

    def __init__(self, name: str, declared: str, delimiter: str, scale: int | None) -> None:
        super().__init__(name, declared)
        self._scale, self._delimiter = scale, delimiter
        self._surely_fit = all_match(rf"(?!{_EITHER_MARK.pattern}\0){self._safe_pattern()}")
        self._marks: set[str] = set()  # the decimal marks that its values prove
        # A value such as 1.234 is judged at the end, when the file has shown its decimal mark.
        self._mark = "."
        self._ambiguous: str | None = None
        self._rounded: dict[str, str] = {}  # the first of them that would be rounded, by decimal mark

    def _safe_pattern(self) -> str:
        if self._scale is None or self._scale > 0:
            return r"-?\d++(?:\.\d++)?"
        return rf"-?\d+0{{{-self._scale}}}"

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        values = set(cells) - {""}
        if self._surely_fit(joined := join(values)):
            self._marks.update("." if "." in joined else "")
            return
        for cell in dict.fromkeys(cells):
            value = cell.strip()
            if _EITHER_MARK.fullmatch(value):
                if self._ambiguous is None or "," in cell:
                    self._ambiguous = cell
                for mark in ".,":
                    if mark not in self._rounded and self._rounds(with_decimal_point(value, mark)):
                        self._rounded[mark] = cell
                self._needs_normalizing |= cell != value
                continue
            if "." in value or "," in value:
                self._marks.update(self._mark_of(value))
            number = self._normalize(cell)
            self._needs_normalizing |= number != cell
            if _NUMBER.fullmatch(number) and self._rounds(number):
                raise self._rounding(cell)

    def proven_marks(self) -> set[str]:
        return self._marks

    def finish(self, file_marks: set[str]) -> TypedColumn:
        if ambiguous := self._ambiguous:
            marks = self._marks or file_marks
            # Among semicolons, a point is decimal only if the type has room for three places.
            has_room = self._delimiter != ";" or self._scale is None or self._scale >= 3
            if not marks and "," not in ambiguous and has_room:
                marks = {"."}
            if len(marks) != 1:
                raise InvalidValue(
                    self.name, {ambiguous}, "has a mark that could separate either thousands or decimals"
                )
            (self._mark,) = marks
            if self._mark in self._rounded:
                raise self._rounding(self._rounded[self._mark])
            self._needs_normalizing = True
        return super().finish(file_marks)

    def _rounding(self, cell: str) -> InvalidValue:
        return InvalidValue(self.name, {cell}, f"would be rounded to fit {self.declared}")

    def _mark_of(self, value: str) -> str:
        """The decimal mark with which the value is read, if it has any marks."""
        if _EITHER_MARK.fullmatch(value):
            return self._mark
        return next((mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(value)), "")

    def _rounds(self, number: str) -> bool:
        if self._scale is None or self._scale > 0:
            return False
        _, digits, exponent = Decimal(number).as_tuple()
        excess = -int(exponent) - self._scale
        return excess > 0 and any(digits[-excess:])

    def _normalize(self, cell: str) -> str:
        if is_null(value := cell.strip()):
            return ""
        if mark := self._mark_of(value):
            value = with_decimal_point(value, mark)
        if self._scale == 0 and _NUMBER.fullmatch(value) and not self._rounds(value):
            return format(Decimal(value), "f").partition(".")[0]  # PostgreSQL's integers refuse 1.0 and 1e3
        return value


class _Float(_Number):
    """It may round a fraction, but not a whole digit."""

    def __init__(self, name: str, declared: str, delimiter: str, is_single: bool) -> None:
        self._format, self._sure_digits = ("<f", 6) if is_single else ("<d", 15)
        super().__init__(name, declared, delimiter, None)

    def _safe_pattern(self) -> str:
        return rf"-?\d{{1,{self._sure_digits}}}+(?:\.\d++)?"

    def _rounds(self, number: str) -> bool:
        try:
            (stored,) = struct.unpack(self._format, struct.pack(self._format, float(number)))
        except OverflowError:
            return True
        exact = Decimal(number)
        is_shown_whole = any(Decimal(f"{stored:.{digits}g}") == exact for digits in range(1, 18))  # as 1e30 is
        return not is_shown_whole and abs(Decimal(stored) - exact) >= 1


def declared_column(name: str, declared: str, delimiter: str) -> DeclaredColumn:
    parts = _TYPE.fullmatch(declared.lower())
    base, size, scale = parts.groups() if parts else ("", None, None)
    if _TEXT.fullmatch(base):
        return _Text(name, declared, int(size) if size else None)
    if _INTEGER.fullmatch(base):
        return _Number(name, declared, delimiter, 0)
    if _DECIMAL.fullmatch(base):
        return _Number(name, declared, delimiter, int(scale or 0) if size else None)
    if _FLOAT.fullmatch(base):
        single = base in ("real", "float4") or (size is not None and int(size) <= 24)
        return _Float(name, declared, delimiter, single)
    if _MOMENT.fullmatch(declared.lower()):
        return DeclaredDates(name, declared, delimiter)
    return DeclaredColumn(name, declared)
