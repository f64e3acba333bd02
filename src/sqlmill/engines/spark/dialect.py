"""Spark's SQL."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlmill.engines.dialect import Dialect, Sql


class SparkDialect(Dialect):
    def type_string(self) -> str:
        return "string"

    def type_numeric(self) -> str:
        return "decimal(28, 6)"

    def safe_cast(self, field: Sql, type: Sql) -> str:
        return f"try_cast({field} as {type})"

    def any_value(self, expression: Sql) -> str:
        return f"first({expression}, true)"

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        if not order_by_clause:  # Spark 3 has no listagg
            values = f"collect_list({measure})"
            return f"array_join({f'slice({values}, 1, {limit_num})' if limit_num else values}, {delimiter_text})"
        if limit_num:  # only listagg takes an order, so its text is cut at a character that is made for that
            joined = self.listagg(measure, "'\\u001f'", order_by_clause)
            return f"array_join(slice(split({joined}, '\\u001f'), 1, {limit_num}), {delimiter_text})"
        return f"listagg({measure}, {delimiter_text}) within group ({order_by_clause})"

    def split_part(self, string_text: Sql, delimiter_text: Sql, part_number: Sql) -> str:
        # As in dbt-spark, a part that is not there is null. Spark's own split_part gives an empty text.
        pattern = rf"concat('\\Q', {delimiter_text}, '\\E')"
        return f"try_element_at(split({string_text}, {pattern}), {part_number})"

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "integer") -> str:
        return f"array({', '.join(map(str, inputs))})" if inputs else f"cast(array() as array<{data_type}>)"

    def array_concat(self, array_1: Sql, array_2: Sql) -> str:
        return f"concat({array_1}, {array_2})"

    def escape_single_quotes(self, expression: Sql) -> str:
        return str(expression).replace("'", "\\'")

    def current_timestamp(self) -> str:
        return "current_timestamp()"

    current_timestamp_backcompat = snapshot_get_time = current_timestamp

    def current_timestamp_in_utc_backcompat(self) -> str:
        return "to_utc_timestamp(current_timestamp(), current_timezone())"

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        return f"timestampadd({datepart}, {interval}, cast({from_date_or_timestamp} as timestamp))"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        part = str(datepart).lower()
        moments = [f"cast({date} as timestamp)" for date in (first_date, second_date)]
        if part == "week":  # weeks start on Sunday, and date_trunc's on Monday
            moments = [f"{moment} + interval 1 day" for moment in moments]
        return f"timestampdiff({part}, {', '.join(self.date_trunc(part, moment) for moment in moments)})"

    def text(self, value: object) -> str:
        # Spark puts the value of a setting in the place of ${name}, even inside quotes.
        return super().text(str(value).replace("\\", "\\\\").replace("${", "\\u0024{"))

    def timestamp(self, iso_text: str) -> str:
        return f"timestamp {self.text(iso_text)}"

    def try_cast(self, value: str, sql_type: str) -> str:
        return self.safe_cast(value, sql_type)

    def as_text(self, value: str, sql_type: str) -> str:
        if sql_type.lower().startswith(("array", "map", "struct")):
            return f"to_json({value})"
        return f"hex({value})" if sql_type.lower() == "binary" else super().as_text(value, sql_type)

    def fixture(self, value: Any, sql_type: str) -> str:
        is_sql = isinstance(value, str) and sql_type.lower().startswith(("array", "map", "struct"))
        return self.cast(value, sql_type) if is_sql else super().fixture(value, sql_type)

    def exact_type(self, declared: str) -> str:
        bare = dict.fromkeys(("decimal", "dec", "numeric"), "decimal(10,0)") | {"float": "real"}
        return bare.get(declared.strip().lower(), declared)

    def seed_type(self, kind: str, precision: int, scale: int) -> str:
        named = {"integer": "bigint", "float": "double", "timestamptz": "timestamp"}
        return named.get(kind) or super().seed_type(kind, precision, scale)
