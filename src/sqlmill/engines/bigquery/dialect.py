"""GoogleSQL."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta

from sqlmill.engines.dialect import Dialect, Sql, operand, template

_SIZE = re.compile(r"\s*\(\s*\d+\s*(?:,\s*(\d+)\s*)?\)")
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_NAME_ESCAPES = str.maketrans(_ESCAPES | {"`": "\\`"})
# Names that a seed's column_types may use, and that only BigQuery's API knows.
_API_TYPES = {"float": "float64", "text": "string"}


def backticked(name: str) -> str:
    return f"`{str(name).translate(_NAME_ESCAPES)}`"


def time_literal(moment: datetime, kind: str) -> str:
    """The first date, datetime or timestamp that is not before a moment."""
    if kind == "date":
        return f"date '{moment.date() + timedelta(days=moment.time() != time.min)}'"
    return f"{kind} '{moment.replace(tzinfo=None) if kind == 'datetime' else moment}'"


class BigQueryDialect(Dialect):
    name = "bigquery"
    bare_functions = frozenset({"current_date", "current_time", "current_datetime", "current_timestamp"})
    escapes, escaped_quote = _ESCAPES, "\\'"
    seed_types = {"integer": "int64", "bigint": "int64", "float": "float64", "boolean": "bool"}
    seed_types |= {"timestamp": "datetime", "timestamptz": "timestamp"}
    exact_types = dict.fromkeys(("numeric", "decimal"), "decimal(38,9)")
    exact_types |= dict.fromkeys(("bignumeric", "bigdecimal"), "decimal(76,38)")
    timestamp_literal = "timestamp {}"
    rows_as_json = "to_json_string(array_agg({alias} limit {count}))"
    text_forms = {"array|struct|json|bytes|geography|range": "if({value} is null, null, to_json_string({value}))"}
    parse_forms = {
        "json$": "parse_json({value})",
        "geography$": "st_geogfrom({value})",
        "bytes$": "from_base64({value})",
    }
    listagg_forms = Dialect.listagg_forms[0], "string_agg({value}, {delimiter} {order} limit {limit})"
    type_string = template("string")
    type_float = template("FLOAT64")
    type_numeric = template("numeric")
    type_int = template("INT64")
    bool_or = template("logical_or({expression})")
    array_append = template("array_concat({array}, [{new_element}])")
    array_concat = template("array_concat({array_1}, {array_2})")
    hash = template("to_hex(md5(cast({field} as string)))")
    position = template("strpos({string_text}, {substring_text})", "substring_text string_text")
    except_ = template("except distinct")
    intersect = template("intersect distinct")
    current_timestamp = template("current_timestamp()")
    snapshot_get_time = current_timestamp
    current_timestamp_backcompat = current_timestamp_in_utc_backcompat = template("current_timestamp")
    date = template("date({year}, {month}, {day})")
    string_literal = template("'''{value}'''")  # only triple quotes can hold a bare quote or a line break
    date_trunc = template("timestamp_trunc(cast({date} as timestamp), {datepart})", "datepart date")
    moment = template("cast({column} as timestamp)")
    comparable = template("to_json_string({value})")

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        return f"datetime_add(cast({from_date_or_timestamp} as datetime), interval {operand(interval)} {datepart})"

    def cast(self, field: Sql, type: Sql) -> str:
        return f"cast({field} as {_unsized(type)})"

    def safe_cast(self, field: Sql, type: Sql) -> str:
        return f"safe_cast({field} as {_unsized(type)})"

    def array_construct(self, inputs: Sequence[Sql] = (), data_type: Sql = "INT64") -> str:
        return f"[{', '.join(map(str, inputs))}]" if inputs else f"ARRAY<{data_type}>[]"

    def split_part(self, string_text: Sql, delimiter_text: Sql, part_number: Sql) -> str:
        parts = f"split({string_text}, {delimiter_text})"
        if str(part_number).lstrip().startswith("-"):
            return f"array_reverse({parts})[safe_ordinal(-({part_number}))]"
        if isinstance(part_number, int):
            return f"{parts}[safe_offset({part_number - 1})]"
        return f"{parts}[safe_ordinal({part_number})]"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        return f"datetime_diff(cast({second_date} as datetime), cast({first_date} as datetime), {datepart})"

    def try_cast(self, value: str, sql_type: str) -> str:
        sized = _SIZE.search(sql_type) if "numeric" in sql_type.lower() else None
        cast = self.safe_cast(value, sql_type)
        return f"round({cast}, {sized[1] or 0})" if sized else cast  # as a column of that size would

    def fixture(self, value: object, sql_type: str) -> str:
        kind = sql_type.lower()
        if kind == "json" and value is not None and not isinstance(value, str):
            return super().fixture(json.dumps(value, default=str), sql_type)
        if kind.startswith("array<") and isinstance(value, list):
            return self.cast(f"[{', '.join(self.fixture(each, sql_type[6:-1]) for each in value)}]", sql_type)
        is_call = kind == "geography" and str(value).lower().startswith("st_")
        if isinstance(value, str) and (is_call or kind.startswith(("struct<", "array<"))):  # it is written as SQL
            return self.cast(value, sql_type)
        return super().fixture(value, sql_type)

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        # An outer join or a semi-join needs an equality between its two sides, and as JSON a null is a text.
        left, right = (self.cast(side, sql_type) if sql_type else side for side in (stored, incoming))
        # With IS NOT DISTINCT FROM in its condition, a MERGE is refused under `require_partition_filter`.
        is_same = f"{stored} = {incoming} or {stored} is null and {incoming} is null"
        return f"({self.comparable(left)} = {self.comparable(right)} and ({is_same}))"

    def within(self, column: str, sql_type: str, start: datetime, end: datetime) -> str | None:
        if (kind := sql_type.lower()) not in ("date", "datetime", "timestamp"):
            return None
        return f"{column} >= {time_literal(start, kind)} and {column} < {time_literal(end, kind)}"

    def decimal(self, precision: int | None, scale: int) -> str | None:
        if precision is None or precision - scale > 38 or scale > 38:
            return None
        return "numeric" if precision - scale <= 29 and scale <= 9 else "bignumeric"


def _unsized(sql_type: Sql) -> str:
    """A cast takes no length, precision, scale or constraint of a field."""
    bare = _SIZE.sub("", str(sql_type)).replace(" not null", "")
    return _API_TYPES.get(bare.strip().lower(), bare)
