"""Snowflake's SQL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from sqlmill.engines.dialect import Dialect, Sql

_SEMI_STRUCTURED = ("variant", "object", "array")
_SPATIAL = ("geography", "geometry")


class SnowflakeDialect(Dialect):
    def cast(self, field: Sql, type: Sql) -> str:
        return f"to_{str(type).lower()}({field})" if str(type).lower() in _SPATIAL else super().cast(field, type)

    def safe_cast(self, field: Sql, type: Sql) -> str:
        kind = str(type).lower()
        if kind in _SPATIAL:
            return f"try_to_{kind}({field})"
        if kind in _SEMI_STRUCTURED:
            return self.cast(field, type)
        return f"try_cast({self.text(field) if isinstance(field, int | float) else field} as {type})"  # takes only text

    def bool_or(self, expression: Sql) -> str:
        return f"boolor_agg({expression})"

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        order = f" within group ({order_by_clause})" if order_by_clause else ""
        if limit_num:
            return f"array_to_string(array_slice(array_agg({measure}){order}, 0, {limit_num}), {delimiter_text})"
        return f"listagg({measure}, {delimiter_text}){order}"

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "integer") -> str:
        return f"array_construct({', '.join(map(str, inputs))})"

    def escape_single_quotes(self, expression: Sql) -> str:
        return str(expression).replace("'", "\\'")

    def current_timestamp(self) -> str:
        return "convert_timezone('UTC', current_timestamp())"

    def current_timestamp_in_utc_backcompat(self) -> str:
        return self.snapshot_get_time()

    def snapshot_get_time(self) -> str:
        return self.cast(self.current_timestamp(), "timestamp_ntz")

    def snapshot_string_as_time(self, timestamp: Sql) -> str:
        return self.cast(f"'{timestamp}'", "timestamp_ntz")

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        return f"dateadd({datepart}, {interval}, {from_date_or_timestamp})"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        return f"datediff({datepart}, {first_date}, {second_date})"

    def text(self, value: object) -> str:
        return super().text(str(value).replace("\\", "\\\\"))

    def timestamp(self, iso_text: str) -> str:
        return self.cast(self.text(iso_text), "timestamp_tz")

    def comparable(self, value: str) -> str:
        return value  # as text, a timestamp would keep only its milliseconds

    def as_text(self, value: str, sql_type: str) -> str:
        kind = sql_type.lower().partition("(")[0]
        if kind in _SPATIAL:
            return f"st_aswkt({value})"
        return f"to_json({value})" if kind in _SEMI_STRUCTURED else super().as_text(value, sql_type)

    def identity(self, value: str, sql_type: str) -> str:
        # As text, a timestamp or a float would lose its last digits.
        return self.as_text(value, sql_type) if sql_type.lower() in _SPATIAL else self.cast(f"hash({value})", "text")

    def from_text(self, value: str, sql_type: str) -> str:
        return self.cast(f"parse_json({value})" if sql_type.lower() in _SEMI_STRUCTURED else value, sql_type)

    def fixture(self, value: Any, sql_type: str) -> str:
        if isinstance(value, dict | list):
            return self.cast(f"parse_json({self.text(json.dumps(value, default=str))})", sql_type)
        if isinstance(value, str) and sql_type.lower() == "variant":  # as in dbt, text stays text
            return self.cast(self.text(value), sql_type)
        return super().fixture(value, sql_type)

    def exact_type(self, declared: str) -> str:
        return "decimal(38,0)" if declared.strip().lower() in ("number", "numeric", "decimal", "dec") else declared

    def seed_type(self, kind: str, precision: int, scale: int) -> str:
        named = {"float": "float", "timestamp": "timestamp_ntz", "timestamptz": "timestamp_tz"}
        return named.get(kind) or super().seed_type(kind, precision, scale)
