"""Snowflake's types, expressions and DDL."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Self

from sqlmill.engines.column import Column
from sqlmill.engines.ddl import AutocommitDdl, as_list, kind_word
from sqlmill.engines.dialect import Dialect, Sql, template
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Function, Json

PAGE_ROWS = 10_000  # the most that SHOW gives
BEGIN, COMMIT = "begin;\n", ";\ncommit"
_SEMI_STRUCTURED = ("variant", "object", "array")
_SPATIAL = ("geography", "geometry")
_COLLATED = re.compile(r"([\w ()]+?) collate '([^']*)'", re.I)


class SnowflakeColumn(Column):
    DECIMALS = ("number", "numeric", "decimal")
    FLOATS = (*Column.FLOATS, "decfloat")
    SINGLES = ()  # https://docs.snowflake.com/en/sql-reference/data-types-numeric#float-float4-float8
    UNSIZED_LENGTH = 16_777_216
    collation: str | None = None

    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        collated = _COLLATED.fullmatch(raw_data_type)
        column = super().from_description(name, collated[1] if collated else raw_data_type)
        column.collation = collated[2] if collated else None
        return column

    def with_collation(self, sql_type: str) -> str:
        return f"{sql_type} collate '{self.collation}'" if self.collation else sql_type

    @property
    def expanded_data_type(self) -> str:
        return self.with_collation(self.data_type)


class SnowflakeDialect(Dialect):
    name = "snowflake"
    bare_functions = Dialect.bare_functions.difference(
        ("user", "session_user", "current_role", "current_schema", "current_catalog")
    )
    escapes, escaped_quote = {"\\": "\\\\"}, "\\'"
    seed_types = {"float": "float", "timestamp": "timestamp_ntz", "timestamptz": "timestamp_tz"}
    exact_types = dict.fromkeys(("number", "numeric", "decimal", "dec"), "decimal(38,0)")
    timestamp_literal = "cast({} as timestamp_tz)"
    text_forms = {"geography|geometry": "st_aswkt({value})", "variant|object|array": "to_json({value})"}
    parse_forms = {"(variant|object|array)$": "cast(parse_json({value}) as {type})"}
    array_forms = "array_construct({items})", "array_construct()"
    listagg_forms = (
        "listagg({value}, {delimiter}){order}",
        "array_to_string(array_slice(array_agg({value}){order}, 0, {limit}), {delimiter})",
    )
    order_form = " within group ({})"
    bool_or = template("boolor_agg({expression})")
    current_timestamp = template("convert_timezone('UTC', current_timestamp())")
    snapshot_get_time = template("to_timestamp_ntz(convert_timezone('UTC', current_timestamp()))")
    current_timestamp_in_utc_backcompat = template("convert_timezone('UTC', current_timestamp::timestamp)::timestamp")
    date_form = "to_date({}, 'YYYY-MM-DD')"
    snapshot_string_as_time = template("cast('{timestamp}' as timestamp_ntz)")
    dateadd = template("dateadd({datepart}, {interval}, {from_date_or_timestamp})")
    datediff = template("datediff({datepart}, {first_date}, {second_date})", "first_date second_date datepart")
    comparable = template("{value}")  # as text, a timestamp would keep only its milliseconds

    def cast(self, field: Sql, type: Sql) -> str:
        return f"to_{str(type).lower()}({field})" if str(type).lower() in _SPATIAL else super().cast(field, type)

    def safe_cast(self, field: Sql, type: Sql) -> str:
        kind = str(type).lower()
        if kind in _SPATIAL:
            return f"try_to_{kind}({field})"
        if kind in _SEMI_STRUCTURED:
            return self.cast(field, type)
        return f"try_cast({self.text(field) if isinstance(field, int | float) else field} as {type})"  # takes only text

    def try_cast(self, value: str, sql_type: str) -> str:
        return self.cast(value, sql_type)  # TRY_CAST takes only text

    def identity(self, value: str, sql_type: str) -> str:
        # As text, a timestamp or a float would lose its last digits.
        return self.as_text(value, sql_type) if sql_type.lower() in _SPATIAL else self.cast(f"hash({value})", "text")

    def row_hash(self, columns: Sequence[tuple[str, str]]) -> str:
        """https://docs.snowflake.com/en/sql-reference/functions/hash"""
        values = (self.as_text(name, kind) if kind.lower() in _SPATIAL else name for name, kind in columns)
        return f"hash({', '.join(values)})"

    def fixture(self, value: object, sql_type: str) -> str:
        if isinstance(value, dict | list):
            return self.cast(f"parse_json({self.text(json.dumps(value, default=str))})", sql_type)
        if isinstance(value, str) and sql_type.lower() == "variant":  # as in dbt, text stays text
            return self.cast(self.text(value), sql_type)
        return super().fixture(value, sql_type)


def collated(column: Column, sql_type: str) -> str:
    """A type with the column's collation, without which a column that ignored letter case would compare by it."""
    is_text = SnowflakeColumn.from_description("", sql_type).is_string()
    return column.with_collation(sql_type) if is_text and isinstance(column, SnowflakeColumn) else sql_type


def held_grants(shown: Iterable[Json]) -> dict[str, list[str]]:
    """The roles that have each privilege, from the rows of SHOW GRANTS."""
    held: dict[str, list[str]] = {}
    for row in shown:
        if row["privilege"] != "OWNERSHIP" and row["granted_to"] == "ROLE":
            held.setdefault(row["privilege"].lower(), []).append(row["grantee_name"].strip('"'))
    return held


def _copying(config: Json) -> str:
    """https://docs.snowflake.com/en/release-notes/2026/other/2026-04-02-create-table-copy-tags-ga"""
    return "".join(f" copy {what}" for what in ("grants", "tags") if config.get(f"copy_{what}"))


def table_clauses(config: Json) -> str:
    clauses = _copying(config)
    if policy := config.get("row_access_policy"):
        clauses += f"\nwith row access policy {policy}"
    return clauses + (f"\nwith tag ({config['table_tag']})" if config.get("table_tag") else "")


def as_addressed(relation: Relation) -> Relation:
    """Only CREATE, and an ALTER of its schedule, tell an interactive table from any other."""
    return relation.replace(type="table") if relation.type == "interactive_table" else relation


class SnowflakeDdl(AutocommitDdl):
    truncate_verb = "truncate table"  # a DELETE would need a warehouse, and spare the rows that a policy hides

    def named(self, relation: Relation) -> str:
        """A relation after its kind. A function's name has the types of its arguments."""
        name = f"{kind_word(as_addressed(relation))} {relation.render()}"
        if relation.is_function and isinstance(self.node, Function):
            return f"{name}({', '.join(each['data_type'] for each in self.node.arguments)})"
        return name

    @property
    def copies_grants(self) -> bool:
        """Without COPY GRANTS a table has only its future grants, which are not the model's to revoke.

        https://docs.snowflake.com/en/sql-reference/sql/create-table#label-create-table-copy-grants
        """
        return bool(self.config.get("copy_grants"))

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        kind = "temporary " if temporary else "transient " if config.get("transient", True) else ""
        return f"create or replace {kind}table {relation.render()}"

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if temporary:
            return super().create_table(relation, sql, config, temporary)
        return self.create_constrained_table(relation, "", "", sql, config)

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        head = f"{self.table_head(relation, config)} {definition}".rstrip()
        if not config.get("cluster_by"):
            return f"{head}{table_clauses(config)} as (\n{sql}\n)"
        keys = ", ".join(as_list(config["cluster_by"]))
        # Rows that are written in order need no reclustering. CREATE takes a key only with the columns listed.
        script = f"{head}{table_clauses(config)} as (\nselect * from (\n{sql}\n) order by {keys}\n);\n"
        script += f"alter table {relation.render()} cluster by ({keys})"
        resume = f";\nalter table {relation.render()} resume recluster"
        return script + (resume if config.get("automatic_clustering") else "")

    def clone(self, relation: Relation, original: Relation, config: Json) -> str:
        """https://docs.snowflake.com/en/sql-reference/sql/create-clone"""
        return f"{self.table_head(relation, config)} clone {original.render()}{_copying(config)}"

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        kind = "secure view" if config.get("secure") else "view"
        policies = table_clauses(config | {"copy_grants": False, "copy_tags": False})
        grants = " copy grants" if config.get("copy_grants") else ""
        return f"create or replace {kind} {relation.render()}{policies}{grants} as (\n{sql}\n)"

    def rename(self, relation: Relation, new: Relation) -> str:
        """A macro may give a whole relation as the new name."""
        return super().rename(as_addressed(relation), new.identifier if isinstance(new.identifier, Relation) else new)

    def drop(self, relation: Relation, cascade: bool = False) -> str:
        return super().drop(as_addressed(relation))

    def add_column(self, relation: Relation, column: Column) -> str:
        return f"alter table {relation.render()} add column {column.quoted} {collated(column, column.sql_type)}"

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> str:
        return super().retype_column(relation, column, collated(column, sql_type))

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> list[str]:
        changes = ", ".join(f"column {column.quoted} comment {self.text(text)}" for column, text in columns.items())
        altering = [f"alter {self.named(relation)} alter {changes}"] if columns else []
        return [f"comment on {self.named(relation)} is {self.text(comment)}"] * (comment is not None) + altering

    def grant(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"grant {privilege} on {self.named(relation)} to {name}" for name in grantees)

    def revoke(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"revoke {privilege} on {self.named(relation)} from {name}" for name in grantees)
