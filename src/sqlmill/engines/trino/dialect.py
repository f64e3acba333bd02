"""Trino's expressions and DDL."""

from __future__ import annotations

from sqlmill.engines.column import Column
from sqlmill.engines.ddl import AutocommitDdl
from sqlmill.engines.dialect import Dialect, Sql, template
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json


class TrinoDialect(Dialect):
    name = "trino"
    bare_functions = Dialect.bare_functions - {"user", "session_user", "current_role"} | {"current_path"}
    seed_types = {"float": "double", "timestamp": "timestamp(6)", "timestamptz": "timestamp(6) with time zone"}
    exact_types = {"decimal": "decimal(38,0)"}
    timestamp_literal = "timestamp {}"
    text_forms = {"array|map|row|json": "json_format(cast({value} as json))", "varbinary$": "to_hex({value})"}
    # A cast of text to json would make one JSON string.
    parse_forms = {"array|map|row|json": "cast(json_parse({value}) as {type})"}
    array_forms = "array[{items}]", "cast(array[] as array({type}))"
    listagg_forms = (
        "array_join(array_agg({value} {order}), {delimiter})",
        "array_join(slice(array_agg({value} {order}), 1, {limit}), {delimiter})",
    )
    type_string = template("varchar")
    type_float = template("double")
    type_numeric = template("decimal(28, 6)")
    safe_cast = template("try_cast({field} as {type})")
    any_value = template("min({expression})")  # the value that dbt-trino picks
    array_append = template("concat({array}, array[{new_element}])")
    array_concat = template("concat({array_1}, {array_2})")
    hash = template("lower(to_hex(md5(to_utf8(cast({field} as varchar)))))")
    right = template("substr({string_text}, greatest(length({string_text}) - ({length_expression}), 0) + 1)")
    cast_bool_to_text = template("cast({field} as VARCHAR)")
    current_timestamp = snapshot_get_time = template("current_timestamp")
    current_timestamp_backcompat = template("cast(current_timestamp as timestamp)")
    current_timestamp_in_utc_backcompat = template("cast(current_timestamp at time zone 'UTC' as timestamp)")
    snapshot_string_as_time = template("timestamp '{timestamp}'")
    dateadd = template("date_add('{datepart}', {interval}, {from_date_or_timestamp})")
    comparable = template("{value}")  # arrays and rows have equality, and no cast to text

    def split_part(self, string_text: Sql, delimiter_text: Sql, part_number: Sql) -> str:
        if str(part_number).isdigit():  # Trino's own takes no negative number
            return super().split_part(string_text, delimiter_text, part_number)
        return f"element_at(split({string_text}, {delimiter_text}), {part_number})"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        part = str(datepart).lower()
        moments = [f"cast({date} as timestamp(6))" for date in (first_date, second_date)]
        if part == "microsecond":  # date_diff stops at milliseconds
            first, second = (f"cast(substr(cast({moment} as varchar), -6) as bigint)" for moment in moments)
            return f"({self.datediff(first_date, second_date, 'second')} * 1000000 + {second} - {first})"
        # As in dbt-trino, and unlike most engines, a week starts on Monday.
        return f"date_diff('{part}', {', '.join(self.date_trunc(part, moment) for moment in moments)})"

    def spine_bound(self, datepart: Sql, date: Sql) -> Sql:
        return self.cast(date, "date") if str(datepart).lower() in ("day", "week", "month", "quarter", "year") else date

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        # `is not distinct from` is a filter on a cross join, so text that stands for the value is hashed first.
        exact = self.equals(stored, incoming)
        if sql_type and sql_type.lower().startswith(("varbinary", "array", "map", "row", "json")):
            return exact
        left, right = (self.cast(side, sql_type) if sql_type else side for side in (stored, incoming))
        return f"(coalesce(cast({left} as varchar), '') = coalesce(cast({right} as varchar), '') and {exact})"


class TrinoDdl(AutocommitDdl):
    create_verb = "create"

    def properties(self, config: Json) -> str:
        given = config.get("properties") or {}
        if not isinstance(given, dict):
            raise SqlmillError("'properties' takes a mapping, such as {format: \"'PARQUET'\"}.")
        named = {"format": config.get("file_format"), "type": config.get("table_format")}
        properties = {key: self.text(value) for key, value in named.items() if value} | given
        return f"with ({', '.join(f'{key} = {value}' for key, value in properties.items())})" if properties else ""

    def with_clause(self, config: Json) -> str:
        return self.clause("properties", self.properties(config))

    def _clauses(self, config: Json) -> str:
        return self.clause("comment", "", self.node and self.node.description) + self.with_clause(config)

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if temporary:
            return f"create table {relation.render()} as (\n{sql}\n)"
        return f"{self.create_verb} table {relation.render()}{self._clauses(config)}\nas (\n{sql}\n)"

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        table = relation.render()
        return f"create table {table} {definition}{self._clauses(config)}\n;\ninsert into {table} ({names})\n{sql}"

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        security = str(config.get("view_security") or "definer").lower()
        if security not in ("definer", "invoker"):
            raise SqlmillError(f"'view_security' is definer or invoker, not '{security}'.")
        return f"create or replace view {relation.render()} security {security} as\n{sql}\n"

    def create_materialized_view(self, relation: Relation, sql: str, config: Json) -> str:
        grace = f"\ngrace period {config['grace_period']}" if config.get("grace_period") else ""
        head = f"create or replace materialized view {relation.render()}{grace}{self.with_clause(config)}"
        return f"{head}\nas\n{sql}\n;\nrefresh materialized view {relation.render()}"

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> list[str]:
        # A materialized view takes its comment only when it is made.
        return super().comment_on(relation, None if relation.is_materialized_view else comment, columns)

    def grantee(self, name: str) -> str:
        return Relation.quoted(name.strip('"'))

    def grant(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"grant {privilege} on {relation.render()} to {self.grantee(name)}" for name in grantees)

    def revoke(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"revoke {privilege} on {relation.render()} from {name}" for name in grantees)


class ReplacingDdl(TrinoDdl):
    create_verb = "create or replace"
