"""Trino's SQL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.engines.dialect import Dialect, Sql


class TrinoDialect(Dialect):
    def type_string(self) -> str:
        return "varchar"

    def type_float(self) -> str:
        return "double"

    def type_numeric(self) -> str:
        return "decimal(28, 6)"

    def safe_cast(self, field: Sql, type: Sql) -> str:
        return f"try_cast({field} as {type})"

    def any_value(self, expression: Sql) -> str:
        return f"min({expression})"  # the value that dbt-trino picks

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        values = f"array_agg({measure} {order_by_clause or ''})"
        return f"array_join({f'slice({values}, 1, {limit_num})' if limit_num else values}, {delimiter_text})"

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "integer") -> str:
        return super().array_construct(inputs) if inputs else f"cast(array[] as array({data_type}))"

    def array_append(self, array: Sql, new_element: Sql) -> str:
        return self.array_concat(array, self.array_construct([new_element]))

    def array_concat(self, array_1: Sql, array_2: Sql) -> str:
        return f"concat({array_1}, {array_2})"

    def hash(self, field: Sql) -> str:
        return f"lower(to_hex(md5(to_utf8(cast({field} as varchar)))))"

    def right(self, string_text: Sql, length_expression: Sql) -> str:
        return f"substr({string_text}, greatest(length({string_text}) - ({length_expression}), 0) + 1)"

    def split_part(self, string_text: Sql, delimiter_text: Sql, part_number: Sql) -> str:
        return f"element_at(split({string_text}, {delimiter_text}), {part_number})"  # split_part has no negatives

    def current_timestamp(self) -> str:
        return "current_timestamp"

    def current_timestamp_backcompat(self) -> str:
        return "cast(current_timestamp as timestamp)"

    def current_timestamp_in_utc_backcompat(self) -> str:
        return "cast(current_timestamp at time zone 'UTC' as timestamp)"

    def snapshot_get_time(self) -> str:
        return self.current_timestamp()

    def snapshot_string_as_time(self, timestamp: Sql) -> str:
        return f"timestamp '{timestamp}'"

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        return f"date_add('{datepart}', {interval}, {from_date_or_timestamp})"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        part = str(datepart).lower()
        moments = [f"cast({date} as timestamp(6))" for date in (first_date, second_date)]
        if part == "microsecond":  # date_diff stops at milliseconds
            first, second = (f"cast(substr(cast({moment} as varchar), -6) as bigint)" for moment in moments)
            return f"({self.datediff(first_date, second_date, 'second')} * 1000000 + {second} - {first})"
        # As in dbt-trino, and unlike most engines, a week starts on Monday.
        return f"date_diff('{part}', {', '.join(self.date_trunc(part, moment) for moment in moments)})"

    def timestamp(self, iso_text: str) -> str:
        return f"timestamp {self.text(iso_text)}"

    def try_cast(self, value: str, sql_type: str) -> str:
        return self.safe_cast(value, sql_type)

    def comparable(self, value: str) -> str:
        return value  # arrays and rows have equality, and no cast to text

    def as_text(self, value: str, sql_type: str) -> str:
        kind = sql_type.lower()
        if kind.startswith(("array", "map", "row", "json")):
            return f"json_format(cast({value} as json))"
        return f"to_hex({value})" if kind == "varbinary" else super().as_text(value, sql_type)

    def spine_bound(self, datepart: Sql, date: Sql) -> Sql:
        return self.cast(date, "date") if str(datepart).lower() in ("day", "week", "month", "quarter", "year") else date

    def from_text(self, value: str, sql_type: str) -> str:
        kind = sql_type.strip().lower()
        if kind.startswith(("json", "array", "map", "row")):  # a cast of text to json would make one JSON string
            value = f"json_parse({value})"
        return self.cast(value, sql_type)

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        # `is not distinct from` is a filter on a cross join, so text that stands for the value is hashed first.
        exact = self.equals(stored, incoming)
        if sql_type and sql_type.lower().startswith(("varbinary", "array", "map", "row", "json")):
            return exact
        left, right = (self.cast(side, sql_type) if sql_type else side for side in (stored, incoming))
        return f"(coalesce(cast({left} as varchar), '') = coalesce(cast({right} as varchar), '') and {exact})"

    def exact_type(self, declared: str) -> str:
        return "decimal(38,0)" if declared.strip().lower() == "decimal" else declared

    def seed_type(self, kind: str, precision: int, scale: int) -> str:
        named = {"float": "double", "timestamp": "timestamp(6)", "timestamptz": "timestamp(6) with time zone"}
        return named.get(kind) or super().seed_type(kind, precision, scale)
