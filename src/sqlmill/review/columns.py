"""Comparing and showing a column's values in SQL, whatever their type on each side."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import Literal, NamedTuple

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect
from sqlmill.review.report import Value

Family = Literal["exact", "float", "text", "boolean", "date", "timestamp", "other"]
LONGEST_TEXT = 200
# Adding the same floats in another order changes their last digits, and is no change of data.
FLOAT_TOLERANCE = 1e-12
_FLOAT_BITS_KEPT = 39


def family_of(column: Column) -> Family:
    name = column.sql_type.lower()
    if "[" in name or "<" in name:
        return "other"
    if column.is_float():
        return "float"
    if column.is_number():
        return "exact"
    if column.is_string():
        return "text"
    if name.startswith(("timestamp", "datetime")):
        return "timestamp"
    return "boolean" if name in ("boolean", "bool") else "date" if name == "date" else "other"


def as_double(dialect: Dialect, value: str) -> str:
    return dialect.cast(value, dialect.type_double())


def is_ordinary(value: str) -> str:
    """False for zero, NaN, infinity, and floats whose arithmetic would overflow."""
    return f"abs({value}) between 1e-280 and 1e280"


def comparable(dialect: Dialect, value: str, column: Column) -> str:
    """The value in a form that can be grouped and ordered."""
    if family_of(column) == "other":
        return dialect.exactly(dialect.as_text(value, column.sql_type))
    return dialect.exactly(value) if column.is_string() else value


def shown(dialect: Dialect, value: str, column: Column) -> str:
    """The value in a form that any driver can fetch, and that is small."""
    if family_of(column) in ("exact", "float", "boolean"):
        return value
    return f"substr({dialect.as_text(value, column.sql_type)}, 1, {LONGEST_TEXT + 1})"


def plain(value: object) -> Value:
    """A fetched value as JSON can hold it, without losing a digit."""
    if isinstance(value, Decimal) and value.is_finite():
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = str(value)
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"


class Side(NamedTuple):
    source: str  # what may follow `from` and take an alias: a name, or a query in brackets
    columns: list[Column]


def _common_family(before: Column, after: Column) -> Family:
    """How the two are compared: as numbers if both are, as moments if both are, or else as text."""
    families = {family_of(before), family_of(after)}
    if len(families) == 1:
        return families.pop()
    if families == {"exact", "float"}:
        return "float"
    return "timestamp" if families == {"date", "timestamp"} else "other"


class Pair:
    """A column that both sides have."""

    def __init__(self, before: Column, after: Column) -> None:
        self.before, self.after, self.family = before, after, _common_family(before, after)

    def old(self, dialect: Dialect, alias: str) -> str:
        return self.aligned(dialect, f"{alias}.{self.before.quoted}", self.before)

    def new(self, dialect: Dialect, alias: str) -> str:
        return self.aligned(dialect, f"{alias}.{self.after.quoted}", self.after)

    def aligned(self, dialect: Dialect, value: str, column: Column) -> str:
        """One side's value, in a type that compares with the other's."""
        if self.family == "other":
            return dialect.exactly(dialect.as_text(value, column.sql_type))
        if self.family == "text":
            return dialect.exactly(value)
        if self.family == "float" and self.before.sql_type != self.after.sql_type:
            # Through its text, a 4-byte 0.1 becomes the 8-byte 0.1, not 0.10000000149.
            return as_double(dialect, dialect.as_text(value, column.sql_type))
        if self.family == "float":
            return as_double(dialect, value)
        if self.family == "timestamp" and family_of(column) == "date":
            return dialect.cast(value, dialect.type_timestamp())
        return value

    def shown(self, dialect: Dialect, value: str) -> str:
        """An aligned value, as the function `shown` gives a stored one."""
        if self.family in ("exact", "float", "boolean"):
            return value
        return f"substr({dialect.cast(value, dialect.type_string())}, 1, {LONGEST_TEXT + 1})"

    def same(self, dialect: Dialect, before: str, after: str) -> str:
        """Whether two aligned values are equal. It is never null."""
        equal = dialect.equals(before, after)
        if self.family != "float":
            return equal
        near = f"abs({before} - {after}) <= {FLOAT_TOLERANCE} * abs({before})"
        return f"(case when {is_ordinary(before)} and {is_ordinary(after)} then {near} else {equal} end)"

    def grouped(self, dialect: Dialect, value: str) -> str:
        """An aligned value that is equal where `same` holds, since grouping allows no tolerance."""
        if self.family != "float":
            return value
        # Powers of two keep the arithmetic exact. The offset keeps round numbers away from a step in the scale.
        unit = f"power({as_double(dialect, '2')}, floor(ln(abs({value})) / {math.log(2)} + 0.37) - {_FLOAT_BITS_KEPT})"
        return f"case when {is_ordinary(value)} then round({value} / {unit}) * {unit} else {value} end"


def pair_up(before: list[Column], after: list[Column]) -> list[Pair]:
    """By name. One that differs only in case is the same column if no other claims it."""
    exact = {column.name: column for column in before}
    named = {column.name for column in after}
    spare = {column.name.lower(): column for column in before if column.name not in named}
    return [Pair(old, new) for new in after if (old := exact.get(new.name) or spare.pop(new.name.lower(), None))]
