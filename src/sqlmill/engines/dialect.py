"""SQL text that differs between engines.

Every method of `CrossDatabase` is one of dbt's cross-database macros, with dbt's argument names.
The defaults are standard SQL, or PostgreSQL's where the standard has none.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlmill.errors import TemplateError

# Macros pass whatever Jinja gave them: text, numbers or relations. All of it is SQL.
Sql = Any


class CrossDatabase:
    def type_string(self) -> str:
        return "TEXT"

    def type_timestamp(self) -> str:
        return "timestamp"

    def type_float(self) -> str:
        return "float"

    def type_numeric(self) -> str:
        return "numeric(28,6)"

    def type_bigint(self) -> str:
        return "bigint"

    def type_int(self) -> str:
        return "integer"

    def type_boolean(self) -> str:
        return "boolean"

    def cast(self, field: Sql, type: Sql) -> str:
        return f"cast({field} as {type})"

    def safe_cast(self, field: Sql, type: Sql) -> str:
        return self.cast(field, type)

    def cast_bool_to_text(self, field: Sql) -> str:
        return self.cast(field, self.type_string())

    def any_value(self, expression: Sql) -> str:
        return f"any_value({expression})"

    def bool_or(self, expression: Sql) -> str:
        return f"bool_or({expression})"

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        if limit_num:
            values = f"array_agg({measure} {order_by_clause or ''})"
            return f"array_to_string(({values})[1:{limit_num}], {delimiter_text})"
        return f"string_agg({measure}, {delimiter_text} {order_by_clause or ''})"

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "integer") -> str:
        return f"array[{', '.join(map(str, inputs))}]" if inputs else f"array[]::{data_type}[]"

    def array_append(self, array: Sql, new_element: Sql) -> str:
        return f"array_append({array}, {new_element})"

    def array_concat(self, array_1: Sql, array_2: Sql) -> str:
        return f"array_cat({array_1}, {array_2})"

    def concat(self, fields: Sequence[Sql]) -> str:
        return " || ".join(map(str, fields))

    def hash(self, field: Sql) -> str:
        return f"md5({self.cast(field, self.type_string())})"

    def length(self, expression: Sql) -> str:
        return f"length({expression})"

    def position(self, substring_text: Sql, string_text: Sql) -> str:
        return f"position({substring_text} in {string_text})"

    def replace(self, field: Sql, old_chars: Sql, new_chars: Sql) -> str:
        return f"replace({field}, {old_chars}, {new_chars})"

    def right(self, string_text: Sql, length_expression: Sql) -> str:
        return f"right({string_text}, {length_expression})"

    def split_part(self, string_text: Sql, delimiter_text: Sql, part_number: Sql) -> str:
        return f"split_part({string_text}, {delimiter_text}, {part_number})"

    def escape_single_quotes(self, expression: Sql) -> str:
        return str(expression).replace("'", "''")

    def string_literal(self, value: Sql) -> str:
        return f"'{value}'"

    def equals(self, expr1: Sql, expr2: Sql) -> str:
        return f"(({expr1}) is not distinct from ({expr2}))"

    def except_(self) -> str:
        return "except"

    def intersect(self) -> str:
        return "intersect"

    def current_timestamp(self) -> str:
        return "now()"

    def current_timestamp_backcompat(self) -> str:
        return "current_timestamp::timestamp"

    def current_timestamp_in_utc_backcompat(self) -> str:
        return "(current_timestamp at time zone 'utc')::timestamp"

    def snapshot_get_time(self) -> str:
        return f"{self.current_timestamp()}::timestamp"

    def snapshot_string_as_time(self, timestamp: Sql) -> str:
        return self.cast(f"'{timestamp}'", self.type_timestamp())

    def date(self, year: Sql, month: Sql, day: Sql) -> str:
        return self.cast(f"'{int(year):04}-{int(month):02}-{int(day):02}'", "date")

    def date_trunc(self, datepart: Sql, date: Sql) -> str:
        return f"date_trunc('{datepart}', {date})"

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        step = "3 month" if str(datepart).lower() == "quarter" else f"1 {datepart}"
        return f"{from_date_or_timestamp} + (interval '{step}' * ({interval}))"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        """How many boundaries of `datepart` lie between the two."""
        part = str(datepart).lower()

        def between(measure: str) -> str:
            return f"({measure.format(f'({second_date})')} - {measure.format(f'({first_date})')})"

        per_year = {"year": 1, "quarter": 4, "month": 12}
        per_second = {"hour": "/ 3600", "minute": "/ 60", "second": "", "millisecond": "* 1000"}
        per_second["microsecond"] = "* 1000000"
        if part in per_year:
            years = between("date_part('year', {}::date)")
            within = between(f"date_part('{part}', {{}}::date)")
            return years if part == "year" else f"({years} * {per_year[part]} + {within})"
        if part == "day":
            return between("{}::date")
        if part == "week":  # weeks start on Sunday, and date_trunc's on Monday
            return "(" + between("date_trunc('week', {}::date + 1)::date") + " / 7)"
        if part in per_second:
            seconds = between(f"extract(epoch from date_trunc('{part}', {{}}::timestamp))")
            return f"({seconds} {per_second[part]})::double precision"
        raise TemplateError(f"datediff has no date part '{datepart}'.")

    def last_day(self, date: Sql, datepart: Sql) -> str:
        next_start = self.dateadd(datepart, 1, self.date_trunc(datepart, date))
        return self.cast(self.dateadd("day", -1, next_start), "date")


class Dialect(CrossDatabase):
    """Adds the SQL that sqlmill's own materializations need."""

    def text(self, value: object) -> str:
        """Any text, as a literal that stays text."""
        return f"'{self.escape_single_quotes(value)}'"

    def timestamp(self, iso_text: str) -> str:
        """A UTC moment, as a literal that compares with a date or a timestamp of either kind."""
        return self.text(iso_text)

    def try_cast(self, value: str, sql_type: str) -> str:
        """A cast that gives null instead of failing, where the engine has one."""
        return self.cast(value, sql_type)

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        """Null-safe equality that the engine can still join by hash."""
        return self.equals(stored, incoming)

    def moment(self, column: str) -> str:
        """A date or a timestamp of either kind, in a form that compares with `timestamp`."""
        return column

    def comparable(self, value: str) -> str:
        """A value of any type in a form that has equality."""
        return self.cast(value, self.type_string())

    def as_text(self, value: str, sql_type: str) -> str:
        """A value of any type as text that is equal for equal values."""
        return self.cast(value, self.type_string())

    def identity(self, value: str, sql_type: str) -> str:
        """Text that differs for any two values of a type."""
        return self.as_text(value, sql_type)

    def type_double(self) -> str:
        return self.seed_type("float", 0, 0)

    def from_text(self, value: str, sql_type: str) -> str:
        """The value that a text in a seed or a fixture stands for."""
        return self.cast(value, sql_type)

    def spine_bound(self, datepart: Sql, date: Sql) -> Sql:
        """The start or the end of a `date_spine`."""
        return date

    def fixture(self, value: Any, sql_type: str) -> str:
        """A value from a unit test's rows, as YAML gave it."""
        if isinstance(value, str) or hasattr(value, "isoformat"):
            return self.from_text(self.text(value), sql_type)
        return self.cast("null" if value is None else value, sql_type)

    def decimal(self, precision: int | None, scale: int) -> str | None:
        """The exact type with so many digits (None: any number), if the engine has one."""
        return f"decimal({precision},{scale})" if precision and precision <= 38 else None

    def exact_type(self, declared: str) -> str:
        """What the engine makes of a type's name, where that differs from standard SQL."""
        return declared

    def seed_type(self, kind: str, precision: int, scale: int) -> str:
        exact = self.decimal(precision, scale) or self.type_string()
        named = {"text": self.type_string(), "float": "double precision", "decimal": exact}
        return named.get(kind, kind)
