"""Spark's types, expressions and DDL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.engines.column import Column
from sqlmill.engines.ddl import AutocommitDdl
from sqlmill.engines.dialect import Dialect, Sql, template
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import COPIED, token_in
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json

TABLE_FORMATS = ("delta", "iceberg", "hudi")
REPLACEABLE_FORMATS = ("delta", "iceberg")
FORMATS = ("parquet", "orc", "csv", "json", "text", "avro", "libsvm", "jdbc", "hive", *TABLE_FORMATS)
NESTED_TYPES = ("array", "map", "struct")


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
    bool_or = template("max({expression})")
    date_form = "to_date({}, 'yyyy-MM-dd')"
    array_append = template("concat({array}, array({new_element}))")
    array_concat = template("concat({array_1}, {array_2})")
    current_timestamp = current_timestamp_backcompat = snapshot_get_time = template("current_timestamp()")
    current_timestamp_in_utc_backcompat = template("to_utc_timestamp(current_timestamp(), current_timezone())")
    dateadd = template("timestampadd({datepart}, {interval}, cast({from_date_or_timestamp} as timestamp))")

    def concat(self, fields: Sequence[Sql]) -> str:
        return f"concat({', '.join(map(str, fields))})"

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
        is_sql = isinstance(value, str) and sql_type.lower().startswith(NESTED_TYPES)
        return self.cast(value, sql_type) if is_sql else super().fixture(value, sql_type)


class SparkDdl(AutocommitDdl):
    truncate_verb, retype_clause = "truncate table", "type {type}"

    def pairs(self, keyword: str, config: Json) -> str:
        pairs = config.get(keyword) or {}
        if not isinstance(pairs, dict):
            raise SqlmillError(f"'{keyword}' takes a mapping.")
        values = {key: str(value).lower() if isinstance(value, bool) else value for key, value in pairs.items()}
        listed = ", ".join(f"{self.text(key)} = {self.text(value)}" for key, value in values.items())
        return f"{keyword} ({listed})" if pairs else ""

    def file_format(self, config: Json) -> str:
        return f"using {str(config['file_format']).lower()}" if config.get("file_format") else ""

    def options(self, config: Json) -> str:
        is_hudi = str(config.get("file_format")).lower() == "hudi"
        if is_hudi and (key := listed(config.get("unique_key"))):  # Hudi merges by the table's own key
            config = {"options": {"primaryKey": ",".join(key), **(config.get("options") or {})}}
        return self.pairs("options", config)

    def partitions(self, label: str, config: Json) -> str:
        return f"{label} ({', '.join(names)})" if (names := listed(config.get("partition_by"))) else ""

    def buckets(self, label: str, config: Json) -> str:
        if (names := listed(config.get("clustered_by"))) and not config.get("buckets"):
            raise SqlmillError("'clustered_by' needs 'buckets', their number.")
        return f"{label} ({', '.join(names)}) into {config['buckets']} buckets" if names else ""

    def location(self, name: str | None, config: Json) -> str:
        root = config.get("location_root")
        return "location " + self.text(f"{str(root).rstrip('/')}/{name}") if root else ""

    def location_clause(self, relation: Relation, config: Json) -> str:
        """A working table has none. It would outlast the table, or be the model's own."""
        name = relation.identifier or ""
        return "" if token_in(name) else self.clause("location_clause", self.location(name, config))

    def _remarks(self, config: Json) -> str:
        return self.clause("comment_clause", "") + self.clause(
            "tblproperties_clause", self.pairs("tblproperties", config)
        )

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        kind = str(config.get("file_format") or "").lower()
        if temporary:  # a format such as csv would not keep every value, and Hudi would add columns of its own
            using = kind if kind in REPLACEABLE_FORMATS else "parquet"
            return f"create table {relation.render()} using {using} as\n{sql}\n"
        clauses = [
            self.clause("file_format_clause", self.file_format(config)),
            self.clause("options_clause", self.options(config)),
            self.clause("partition_cols", self.partitions("partitioned by", config), "partitioned by"),
            self.clause("clustered_cols", self.buckets("clustered by", config), "clustered by"),
            self.location_clause(relation, config),
            self._remarks(config),
        ]
        verb = "create or replace" if kind in REPLACEABLE_FORMATS else "create"
        return f"{verb} table {relation.render()}{''.join(clauses)}\nas\n{sql}\n"

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        # Spark has no constraints, and CREATE TABLE AS takes no list of columns, so the query gives the types.
        typed = ", ".join(
            f"cast({name} as {SparkColumn.translate_type(column['data_type'])}) as {name}"
            for column in getattr(self.node, "columns", {}).values()
            for name in [relation.quoted(column["name"])]
        )
        return self.create_table(relation, f"select {typed} from (\n{sql}\n)", config)

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create or replace view {relation.render()}{self._remarks(config)}\nas\n{sql}\n"

    def drop(self, relation: Relation, cascade: bool = False) -> str:
        """Without PURGE, Iceberg keeps the files: https://iceberg.apache.org/docs/latest/spark-ddl/#drop-table"""
        name = relation.identifier or ""
        is_working_table = not relation.is_view and (token_in(name) or name.lower().endswith(COPIED))
        return super().drop(relation) + (" purge" if is_working_table else "")

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> list[str]:
        head = f"alter {relation.type or 'table'} {relation.render()}"
        statements = [] if comment is None else [f"{head} set tblproperties ('comment' = {self.text(comment)})"]
        if not relation.is_view:  # a view's columns cannot be altered
            statements += [f"{head} alter column {c.quoted} comment {self.text(text)}" for c, text in columns.items()]
        return statements
