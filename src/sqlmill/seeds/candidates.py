"""The types that a column of text may have, if each of its values converts without loss.

Each candidate is shown a batch's distinct values at once. It checks them with one regular expression over
the joined values, and looks at single values only when they are spelt unusually.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import date, datetime
from decimal import Decimal
from functools import cache

from sqlmill.seeds.seed import Kind

MAX_PRECISION = 38
_INTEGER_DIGITS = 9  # any integer of this many digits fits in 32 bits
_FLOAT_DIGITS = 15  # any decimal of this many digits survives a trip through a double

# Numbers with thousands marks, by decimal mark. An IP address or 123 456 789 is none.
GROUPED = {
    ".": r"-?[1-9]\d{0,2}(?:,\d{3}){1,12}(?:\.\d{1,400})?",
    ",": r"(?!(?:[12]?\d?\d\.){3}[12]\d\d(?![\d.,]))-?[1-9]\d{0,2}"
    r"(?:(?:[.\xa0\u202f]\d{3}){1,12}(?:,\d{1,400})?|(?: \d{3}){1,12},\d{1,400})",
}

ColumnType = tuple[Kind, int, int]  # with precision and scale


def join(values: Collection[str]) -> str:
    """Each value followed by NUL, which no cell holds."""
    return "\0".join(values) + "\0" if values else ""


@cache
def all_match(pattern: str) -> Callable[[str], object]:
    """A test of whether all the joined values match."""
    return re.compile(f"(?:(?:{pattern})\0)*+", re.ASCII).fullmatch


def with_decimal_point(number: str, mark: str) -> str:
    """The number without its thousands marks."""
    return "".join(number.split()).replace("," if mark == "." else ".", "").replace(mark, ".")


def survives_float(number: str) -> bool:
    printed = repr(float(number))
    return printed == number or Decimal(printed) == Decimal(number)


class Candidate(ABC):
    needs_normalizing = False  # whether `canonical` changes any value seen

    @abstractmethod
    def accept_canonical(self, values: set[str], joined: str) -> bool:
        """Take the values if all are in canonical form; otherwise change nothing."""

    @abstractmethod
    def accept(self, values: set[str]) -> bool:
        """Take values in any spelling. They are stripped, and none is null."""

    @abstractmethod
    def canonical(self, value: str) -> str: ...

    @abstractmethod
    def column_type(self) -> ColumnType | None:
        """The type that holds all the values taken, if there is one."""


class Booleans(Candidate):
    def accept_canonical(self, values: set[str], joined: str) -> bool:
        return values <= {"true", "false"}

    def accept(self, values: set[str]) -> bool:
        self.needs_normalizing = True
        return all(value.lower() in ("true", "false") for value in values)

    def canonical(self, value: str) -> str:
        return value.lower()

    def column_type(self) -> ColumnType:
        return "boolean", 0, 0


def _all_parse(parse: Callable[[str], object], values: Collection[str]) -> bool:
    try:
        return all(map(parse, values))
    except ValueError:
        return False


class Dates(Candidate):
    _padded = staticmethod(all_match(r"\d{4}-\d\d-\d\d"))
    _loose = staticmethod(all_match(r"\d{4}-\d\d?-\d\d?"))
    _parse: Callable[[str], object] = staticmethod(date.fromisoformat)
    _lone_digit = re.compile(r"\b(?=\d\b)")

    def accept_canonical(self, values: set[str], joined: str) -> bool:
        return bool(self._padded(joined)) and _all_parse(self._parse, values)

    def accept(self, values: set[str]) -> bool:
        self.needs_normalizing = True
        return bool(self._loose(join(values))) and _all_parse(self._parse, [*map(self.canonical, values)])

    def canonical(self, value: str) -> str:
        return self._lone_digit.sub("0", value)

    def column_type(self) -> ColumnType:
        return "date", 0, 0


class Timestamps(Dates):
    """Whole seconds after a space. dbt leaves a fraction or a zone in this form as text."""

    _padded = staticmethod(all_match(r"\d{4}-\d\d-\d\d (?!24)\d\d:\d\d:\d\d"))
    _loose = staticmethod(all_match(r"\d{4}-\d\d?-\d\d? (?!24)\d\d?:\d\d?:\d\d?"))
    _parse = staticmethod(datetime.fromisoformat)

    def column_type(self) -> ColumnType:
        return "timestamp", 0, 0


class IsoTimestamps(Candidate):
    """Timestamps with a `T`, to the microsecond."""

    needs_normalizing = True
    _CLOCK = r"\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d(?::\d\d(?:\.\d{1,6}+0*+)?)?"
    _ZONE = r"(?:Z|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)"
    _any = staticmethod(all_match(f"{_CLOCK}{_ZONE}?"))
    _zoned = staticmethod(all_match(_CLOCK + _ZONE))
    _utc = staticmethod(all_match(f"{_CLOCK}(?:Z|[-+]00(?::?00)?)?"))

    def __init__(self) -> None:
        self._all_zoned = self._all_utc = True

    def accept_canonical(self, values: set[str], joined: str) -> bool:
        if not (self._any(joined) and _all_parse(datetime.fromisoformat, values)):
            return False
        self._all_zoned = self._all_zoned and bool(self._zoned(joined))
        self._all_utc = self._all_utc and bool(self._utc(joined))
        return True

    def accept(self, values: set[str]) -> bool:
        return self.accept_canonical(values, join(values))

    def canonical(self, value: str) -> str:
        printed = datetime.fromisoformat(value).isoformat(" ")
        return printed.removesuffix("+00:00") if self._all_utc else printed

    def column_type(self) -> ColumnType | None:
        if self._all_utc:
            return "timestamp", 0, 0
        return ("timestamptz", 0, 0) if self._all_zoned else None


class Numbers(Candidate):
    """Numbers with the given decimal mark. A leading zero or plus sign makes a value a code, not a number."""

    _WHOLE = r"-?+(?:[1-9]\d{0,400}+|0)"
    _integers = staticmethod(all_match(_WHOLE))
    _decimals = staticmethod(all_match(_WHOLE + r"(?:\.\d{1,400}+)?+"))
    _NOT_A_NUMBER = frozenset({"NaN", "nan"})
    # A mark that only its own convention explains: 1,234 and 1.234 are numbers in both.
    _unambiguous = re.compile(r"(?<![^\0])(?!-?[1-9]\d{0,2}[.,]\d{3}\0)[^\0.,]*+[.,]")

    def __init__(self, mark: str, is_expected: bool = True) -> None:
        """Thousands marks alone, as in 1.234.567, prove only a decimal mark that is expected."""
        self.mark, self._is_expected = mark, is_expected
        self.proves_mark = False
        self.ambiguous = ""  # a value with a mark, which the other convention may also read
        bare = rf"(?:{self._WHOLE}(?:[{mark}]\d{{0,400}})?|-?[{mark}]\d{{1,400}})(?:[eE][-+]?\d{{1,3}})?"
        self._spellings = f"{bare}|{GROUPED[mark]}"
        self._low: Decimal | int = 0
        self._high: Decimal | int = 0
        self._scale = 0
        self._fits_float = True
        self._has_point = self._has_exponent = self._has_nan = self._has_number = self._unusual = False

    @property
    def needs_normalizing(self) -> bool:  # type: ignore[override]
        return self._unusual or (self._has_point and not self._scale)

    def accept_canonical(self, values: set[str], joined: str) -> bool:
        # The usual case: short integers, no longer than one already seen, tell nothing new.
        digits = min(self._whole_digits(), _INTEGER_DIGITS)
        if self._has_number and all_match(rf"-?+[1-9]\d{{0,{digits - 1}}}+|0")(joined):
            return True
        if not (self._integers(joined) or (self.mark == "." and self._decimals(joined))):
            return False
        self._record_marks(values, joined)
        self._measure(values, joined)
        return True

    def accept(self, values: set[str]) -> bool:
        numbers = values - self._NOT_A_NUMBER
        joined = join(numbers)
        if not all_match(self._spellings)(joined):
            return False
        self._unusual = True
        self._has_nan |= len(numbers) < len(values)
        self._has_exponent |= "e" in joined or "E" in joined
        self._record_marks(numbers, joined)
        if plain := set(map(self._plain, numbers)):
            self._measure(plain, join(plain))
        return True

    def _record_marks(self, values: set[str], joined: str) -> None:
        if not self.proves_mark and ("." in joined or "," in joined):
            self.proves_mark = (self._is_expected or self.mark in joined) and bool(self._unambiguous.search(joined))
            if "," not in self.ambiguous:
                mark = "," if "," in joined else "."
                self.ambiguous = min(value for value in values if mark in value)

    def _measure(self, values: set[str], joined: str) -> None:
        self._has_number = True
        numbers: list[Decimal] | list[int]
        if "." in joined:
            self._has_point = True
            numbers = list(map(Decimal, values))
            while longer := re.search(rf"\.(\d{{{self._scale},}}[1-9])", joined):
                self._scale = len(longer[1])
        else:
            numbers = list(map(int, values))
        self._low, self._high = min(self._low, min(numbers)), max(self._high, max(numbers))
        if self._fits_float and max(map(len, values)) > _FLOAT_DIGITS:
            self._fits_float = all(map(survives_float, values))

    def _whole_digits(self) -> int:
        return len(str(max(-int(self._low), int(self._high))))

    def _plain(self, value: str) -> str:
        return format(Decimal(with_decimal_point(value, self.mark)), "f")

    def canonical(self, value: str) -> str:
        if value in self._NOT_A_NUMBER:
            return "NaN"
        plain = self._plain(value)
        return plain if self._scale else plain.partition(".")[0]

    def column_type(self) -> ColumnType | None:
        if self._has_nan:
            return ("float", 0, 0) if self._fits_float and self._has_number else None
        if not self._scale:
            if self._low >= -(2**31) and self._high < 2**31:
                return "integer", 0, 0
            if self._low >= -(2**63) and self._high < 2**63:
                return "bigint", 0, 0
        elif self._fits_float:
            return "float", 0, 0
        precision = self._whole_digits() + self._scale
        if precision <= MAX_PRECISION:
            return "decimal", precision, self._scale
        return ("float", 0, 0) if self._fits_float and self._has_exponent else None
