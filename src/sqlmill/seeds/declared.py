"""Columns whose type the user gave. The database reads their values; we refuse those it would round."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from sqlmill.seeds.columns import NULL_WORDS, Outcome, is_null, respell_text, respell_with
from sqlmill.seeds.readings import every, join, survives_float
from sqlmill.seeds.seed import SeedColumn

_TYPE = re.compile(r"\s*([a-z][a-z0-9_ ]*?)\s*(?:\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\))?\s*")
_INTEGER = re.compile(r"u?(?:tiny|small|medium|big|huge|byte)?int(?:eger|\d+)?|(?:small|big)?serial|long|short")
_DECIMAL = re.compile(r"(?:big)?(?:numeric|decimal)|dec|number")
_FLOAT = re.compile(r"float(?:4|8|64)?|real|double(?: precision)?")
_TEXT = re.compile(r"n?(?:var|bp)?char(?:acter)?2?(?: varying)?|text|string")
_NUMBER = re.compile(r"[-+]?(?=\.?\d)[\d_]*+\.?[\d_]*+(?:[eE][-+]?\d{1,4})?", re.ASCII)  # DuckDB reads 1_000
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+", re.ASCII)
_TIME_OF_DAY = re.compile(r"[ T](?=\d\d?:)[0:.]*[1-9]")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}", re.ASCII)


class UnfitValue(Exception):
    def __init__(self, cells: set[str], fault: str) -> None:
        self.cells, self.fault = cells, fault


class DeclaredColumn:
    """A type that we need not understand, such as a boolean or JSON."""

    def __init__(self, name: str, declared: str) -> None:
        self.name, self.declared = name, declared
        self._respelt = False

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        values = set(cells) - {""}
        if not self._respelt:
            stripped = set(map(str.strip, values))
            self._respelt = stripped != values or not {"", "null"}.isdisjoint(map(str.lower, stripped))

    def proven_marks(self) -> set[str]:
        return set()

    def finish(self, file_marks: set[str]) -> Outcome:
        column = SeedColumn(self.name, "text", declared=self.declared)
        return Outcome(column, self._respell if self._respelt else None)

    def _respell(self, cell: str) -> str:
        return "" if is_null(cell.strip()) else cell


class _Date(DeclaredColumn):
    """Declaring a date is dbt's way to ask for the day of a timestamp, so that is named and not refused."""

    _example: str | None = None

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        super().add(cells, may_hold_null_word)
        if self._example is None and ":" in "".join(cells):
            self._example = next(filter(_TIME_OF_DAY.search, cells), None)

    def finish(self, file_marks: set[str]) -> Outcome:
        note = f"Column '{self.name}' is declared a date, so it keeps only the day of '{self._example}'."
        return replace(super().finish(file_marks), note=self._example and note)


class _Text(DeclaredColumn):
    def __init__(self, name: str, declared: str, length: int | None) -> None:
        super().__init__(name, declared)
        self._length = length

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        self._respelt |= may_hold_null_word and not NULL_WORDS.isdisjoint(cells)
        if self._length is not None and max(map(len, cells)) > self._length:
            too_long = {cell for cell in cells if len(cell) > self._length} - NULL_WORDS
            if too_long:
                raise UnfitValue(too_long, f"is too long for {self.declared}")

    def _respell(self, cell: str) -> str:
        return respell_text(cell)


class _Number(DeclaredColumn):
    """Keeps `scale` decimal places, or any number of them if that is None."""

    def __init__(self, name: str, declared: str, decimal_marks: str, scale: int | None) -> None:
        super().__init__(name, declared)
        self._scale, self._takes_comma = scale, "," in decimal_marks
        self._surely_fit = every(self._safe_pattern())
        self._respell_number = respell_with(self._canonical)

    def _safe_pattern(self) -> str:
        if self._scale is None:
            return r"-?\d++(?:\.\d++)?"
        if self._scale <= 0:
            return rf"-?\d+0{{{-self._scale}}}"
        return rf"-?\d++(?:\.\d{{1,{self._scale}}})?"

    def add(self, cells: Sequence[str], may_hold_null_word: bool) -> None:
        values = set(cells) - {""}
        if self._surely_fit(join(values)):
            return
        if self._takes_comma and (doubtful := {cell for cell in values if _EITHER_MARK.fullmatch(cell.strip())}):
            raise UnfitValue(doubtful, "has a comma that could separate either thousands or decimals")
        spellings = {cell: self._respell(cell) for cell in values}
        self._respelt |= any(cell != value for cell, value in spellings.items())
        rounded = {cell for cell, value in spellings.items() if _NUMBER.fullmatch(value) and self._rounds(value)}
        if rounded:
            raise UnfitValue(rounded, f"would be rounded to fit {self.declared}")

    def _rounds(self, number: str) -> bool:
        if self._scale is None:
            return False
        _, digits, exponent = Decimal(number).as_tuple()
        excess = -int(exponent) - self._scale
        return excess > 0 and any(digits[-excess:])

    def _respell(self, cell: str) -> str:
        return self._respell_number(cell)

    def _canonical(self, value: str) -> str:
        if self._takes_comma and _DECIMAL_COMMA.fullmatch(value):
            value = value.replace(".", "").replace(",", ".")
        if self._scale == 0 and _NUMBER.fullmatch(value) and not self._rounds(value):
            return format(Decimal(value), "f").partition(".")[0]  # PostgreSQL's integers refuse 1.0 and 1e3
        return value


class _Double(_Number):
    def _safe_pattern(self) -> str:
        return r"-?(?=[\d.]{1,15}\0)\d++(?:\.\d++)?"

    def _rounds(self, number: str) -> bool:
        return not survives_float(number)


class _Single(_Number):
    def _safe_pattern(self) -> str:
        return r"-?(?=[\d.]{1,6}\0)\d++(?:\.\d++)?"

    def _rounds(self, number: str) -> bool:
        try:
            (stored,) = struct.unpack("<f", struct.pack("<f", float(number)))
        except OverflowError:
            return True
        return all(Decimal(f"{stored:.{digits}g}") != Decimal(number) for digits in range(1, 10))


def declared_column(name: str, declared: str, decimal_marks: str) -> DeclaredColumn:
    parts = _TYPE.fullmatch(declared.lower())
    base, size, scale = parts.groups() if parts else ("", None, None)
    if _TEXT.fullmatch(base):
        return _Text(name, declared, int(size) if size else None)
    if _INTEGER.fullmatch(base):
        return _Number(name, declared, decimal_marks, 0)
    if _DECIMAL.fullmatch(base):
        return _Number(name, declared, decimal_marks, int(scale or 0) if size else None)
    if _FLOAT.fullmatch(base):
        single = base in ("real", "float4") or (size is not None and int(size) <= 24)
        return (_Single if single else _Double)(name, declared, decimal_marks, None)
    return (_Date if base == "date" else DeclaredColumn)(name, declared)
