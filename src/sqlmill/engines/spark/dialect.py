"""Spark's types, expressions and DDL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.engines.column import Column
from sqlmill.engines.ddl import AutocommitDdl
from sqlmill.engines.dialect import Dialect, Sql, template
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json

TABLE_FORMATS = ("delta", "iceberg", "hudi")
REPLACEABLE_FORMATS = ("delta", "iceberg")


def listed(value: str | Sequence[str] | None) -> list[str]:
    """A config that names one column, or several."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else list(value or [])


class SparkColumn(Column):
    quote_character = "`"
    TYPE_LABELS = {"TEXT": "STRING"}
    STRINGS = ("string", "varchar", "char")
    SIZED_STRING, LITERAL = "varchar({size})", "cast({value} as {type})"


class SparkDialect(Dialect):
    name = "spark"
    bare_functions = frozenset({"user", "current_user", "session_user", "current_date", "current_timestamp"})
    # Spark puts the value of a setting in the place of ${name}, even inside quotes.
    escapes, escaped_quote = {"\\": "\\\\", "${": "\\u0024{"}, "\\'"
    seed_types = {"integer": "bigint", "float": "double", "timestamptz": "timestamp"}
    exact_types = dict.fromkeys(("decimal", "dec", "numeric"), "decimal(10,0)") | {"float": "real"}
    timestamp_literal = "timestamp {}"
    text_forms = {"array|map|struct": "to_json({value})", "binary$": "hex({value})"}
    array_forms = "array({items})", "cast(array() as array<{type}>)"
    type_string = template("string")
    type_numeric = template("decimal(28, 6)")
    safe_cast = template("try_cast({field} as {type})")
    any_value = template("first({expression}, true)")
    # As in dbt-spark, a part that is not there is null. Spark's own split_part gives an empty text.
    split_part = template(
        r"try_element_at(split({string_text}, concat('\\Q', {delimiter_text}, '\\E')), {part_number})"
    )
    array_concat = template("concat({array_1}, {array_2})")
    current_timestamp = current_timestamp_backcompat = snapshot_get_time = template("current_timestamp()")
    current_timestamp_in_utc_backcompat = template("to_utc_timestamp(current_timestamp(), current_timezone())")
    dateadd = template("timestampadd({datepart}, {interval}, cast({from_date_or_timestamp} as timestamp))")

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

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        part = str(datepart).lower()
        moments = [f"cast({date} as timestamp)" for date in (first_date, second_date)]
        if part == "week":  # weeks start on Sunday, and date_trunc's on Monday
            moments = [f"{moment} + interval 1 day" for moment in moments]
        return f"timestampdiff({part}, {', '.join(self.date_trunc(part, moment) for moment in moments)})"

    def fixture(self, value: object, sql_type: str) -> str:
        is_sql = isinstance(value, str) and sql_type.lower().startswith(("array", "map", "struct"))
        return self.cast(value, sql_type) if is_sql else super().fixture(value, sql_type)


class SparkDdl(AutocommitDdl):
    truncate_verb, retype_clause = "truncate table", "type {type}"

    def _pairs(self, keyword: str, config: Json) -> str:
        pairs = config.get(keyword) or {}
        if not isinstance(pairs, dict):
            raise SqlmillError(f"'{keyword}' takes a mapping.")
        values = {key: str(value).lower() if isinstance(value, bool) else value for key, value in pairs.items()}
        listed = ", ".join(f"{self.text(key)} = {self.text(value)}" for key, value in values.items())
        return f"\n{keyword} ({listed})" if pairs else ""

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        kind = str(config.get("file_format") or "").lower()
        if temporary:  # a format such as csv would not keep every value
            return f"create table {relation.render()} using {kind if kind in TABLE_FORMATS else 'parquet'} as\n{sql}\n"
        head = f"create {'or replace ' if kind in REPLACEABLE_FORMATS else ''}table {relation.render()}"
        if kind == "hudi" and (key := listed(config.get("unique_key"))):  # Hudi merges by the table's own key
            config = config | {"options": {"primaryKey": ",".join(key), **(config.get("options") or {})}}
        head += (f" using {kind}" if kind else "") + self._pairs("options", config)
        if partitions := listed(config.get("partition_by")):
            head += f"\npartitioned by ({', '.join(partitions)})"
        if clusters := listed(config.get("clustered_by")):
            if not config.get("buckets"):
                raise SqlmillError("'clustered_by' needs 'buckets', their number.")
            head += f"\nclustered by ({', '.join(clusters)}) into {config['buckets']} buckets"
        if root := config.get("location_root"):
            head += "\nlocation " + self.text(f"{str(root).rstrip('/')}/{relation.identifier}")
        return f"{head}{self._pairs('tblproperties', config)} as\n{sql}\n"

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        # Spark has no constraints, and CREATE TABLE AS takes no list of columns, so the query gives the types.
        typed = ", ".join(
            f"cast({name} as {SparkColumn.translate_type(column['data_type'])}) as {name}"
            for column in getattr(self.node, "columns", {}).values()
            for name in [relation.quoted(column["name"])]
        )
        return self.create_table(relation, f"select {typed} from (\n{sql}\n)", config)

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create or replace view {relation.render()}{self._pairs('tblproperties', config)} as\n{sql}\n"

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> list[str]:
        head = f"alter {relation.type or 'table'} {relation.render()}"
        statements = [] if comment is None else [f"{head} set tblproperties ('comment' = {self.text(comment)})"]
        if not relation.is_view:  # a view's columns cannot be altered
            statements += [f"{head} alter column {c.quoted} comment {self.text(text)}" for c, text in columns.items()]
        return statements
