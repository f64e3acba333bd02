"""Talking to Snowflake. A change of schema commits the open transaction, so one spans only a script of DML."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from snowflake.connector.constants import FIELD_ID_TO_NAME
from snowflake.connector.errors import Error

from sqlmill.engines.autocommit import AutocommitConnection
from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Grants, Response
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake import Snowflake, SnowflakeColumn
from sqlmill.engines.statements import offset_of
from sqlmill.engines.writer import Rows, Writer
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

PAGE_ROWS = 10_000  # the most that SHOW gives
_ABSENT = (2003, 2043)  # "does not exist or not authorized", from a query and from SHOW
_PLACE = re.compile(r"(?:error )?line (\d+) at position (\d+)\s*")
_FIRST_WORD = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*+(\w*)", re.S)
_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"[^"]*\"""", re.S)
_GUARD = re.compile(r"\b(?:row access|masking|projection|aggregation|join|privacy) policy\b|\btag(?= \()", re.I)
_CSV = (
    "type = csv skip_header = 1 field_optionally_enclosed_by = '\"' escape_unenclosed_field = none "
    "empty_field_as_null = true null_if = ('')"
)


class SnowflakeError(DatabaseError):
    number: int | None = None


@contextmanager
def _translating(sql: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        message = str(error.raw_msg or error)
        translated = SnowflakeError(_PLACE.sub("", message))
        translated.number = error.errno
        if place := _PLACE.search(message):
            translated.offset = offset_of(sql, int(place[1]), int(place[2]))
        raise translated from None


def _type_of(column: Any) -> str:
    name = FIELD_ID_TO_NAME[column.type_code]
    if name == "FIXED":
        return f"NUMBER({column.precision},{column.scale})"
    if name == "TEXT":
        return f"VARCHAR({column.internal_size})" if column.internal_size else "VARCHAR"
    return f"{name}({column.scale})" if name.startswith("TIME") else {"REAL": "FLOAT"}.get(name, name)


def _collated(column: Column, sql_type: str) -> str:
    """Without its collation, a column that ignored letter case would compare by it."""
    is_text = SnowflakeColumn.from_description("", sql_type).is_string()
    return column.with_collation(sql_type) if is_text and isinstance(column, SnowflakeColumn) else sql_type


def _listed(value: Any) -> str:
    return value if isinstance(value, str) else ", ".join(value)


class SnowflakeWriter(Writer):
    def together(self, statements: Sequence[str]) -> str:
        return super().together(["begin", *statements, "commit"])

    def refill(self, rows: Rows) -> str:
        """It truncates and inserts in one transaction: https://docs.snowflake.com/en/sql-reference/sql/insert"""
        return self.insert_overwrite(rows, {})

    def insert_overwrite(self, rows: Rows, config: Json) -> str:
        """As in dbt, it replaces all of the rows: Snowflake has no partitions to name."""
        names = _listed(config.get("overwrite_columns") or rows.names())
        return f"insert overwrite into {rows.target} ({names})\nselect {names} from {rows.source}"


class SnowflakeConnection(AutocommitConnection):
    changes_rows_atomically = True
    takes_scripts = False
    engine: Snowflake

    def __init__(self, engine: Snowflake, connection: Any) -> None:
        super().__init__(engine)
        self._connection = connection
        self._query_tag: str | None = None  # the node's own, while one is set
        self._warehouse: str | None = None
        self._usual_warehouse = engine.settings.get("warehouse")

    def _execute(self, sql: str, limit: int | None, send: Callable[[str], Response] | None) -> Response:
        self._follow_node()
        try:
            return super()._execute(sql, limit, send)
        except DatabaseError:
            self.rollback()  # now, since the next DROP would commit half of the script
            raise

    def _follow_node(self) -> None:
        """Give the session the node's tag and warehouse, or else the profile's."""
        tag, warehouse, run = self.config.get("query_tag"), self.config.get("snowflake_warehouse"), super().execute
        if tag != self._query_tag:
            shown = tag or self.engine.settings.get("query_tag")
            run(f"alter session set query_tag = {self.text(shown)}" if shown else "alter session unset query_tag")
            self._query_tag = tag
        if warehouse != self._warehouse:
            if self._warehouse is None and not self._usual_warehouse:
                current = run("select current_warehouse()").rows[0][0]
                self._usual_warehouse = current and Relation.quoted(current)
            if chosen := warehouse or self._usual_warehouse:
                run(f"use warehouse {chosen}")
            self._warehouse = warehouse

    def send(self, sql: str, limit: int | None) -> Response:
        # The driver repeats a request under its first id, which the server runs only once.
        first = _FIRST_WORD.match(sql)
        verb = first[1].upper() if first else ""
        with _translating(sql), self._connection.cursor() as cursor:
            if verb in ("BEGIN", "START"):
                self.in_transaction = True
            cursor.execute(sql)
            if verb in ("COMMIT", "ROLLBACK"):
                self.in_transaction = False
            if verb in ("INSERT", "UPDATE", "DELETE", "MERGE"):
                return Response(f"{verb} {cursor.rowcount}", cursor.rowcount)
            if verb in ("BEGIN", "COMMIT", "ROLLBACK", "CREATE", "ALTER", "DROP", "COMMENT", "USE"):
                return Response()
            rows = cursor.fetchall() if limit is None else cursor.fetchmany(limit) if limit else []
            return Response("OK", None, [column.name for column in cursor.description], rows)

    def rollback(self) -> None:
        if self.in_transaction:
            self.in_transaction = False
            try:
                self.execute_cleanup("rollback")
            except DatabaseError:
                self.close()  # so that nothing more can commit what is half done

    def interrupt(self) -> None:
        with suppress(Error), self._connection.cursor() as cursor:
            cursor.execute(f"select system$cancel_all_queries({self._connection.session_id})")

    def close(self) -> None:
        self._connection.close()

    @property
    def is_broken(self) -> bool:
        return bool(self._connection.is_closed())

    def writer(self, table: Sql) -> Writer:
        return SnowflakeWriter(self)

    def _records(self, sql: str) -> list[Json] | None:
        """None if what the statement names is not there."""
        try:
            response = self.execute(sql)
        except SnowflakeError as error:
            if error.number in _ABSENT:
                return None
            raise
        return [dict(zip(map(str.lower, response.columns), row, strict=True)) for row in response.rows]

    def _show(self, what: str) -> list[Json] | None:
        records = page = self._records(f"show {what} limit {PAGE_ROWS}")
        while records and page and len(page) == PAGE_ROWS:
            page = self._records(f"show {what} limit {PAGE_ROWS} from {self.text(page[-1]['name'])}")
            records = records + (page or [])
        return records

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        whole = schema.replace(database=schema.database or self.engine.database)
        found = self._show(f"objects in schema {whole.without_identifier()}")
        name = self.engine.fold(schema.schema or "", schema.quote_policy.schema)
        if found is None or not (found or name in self.list_schemas(whole.include(True, False, False).render())):
            return None
        return {
            each["name"]: "dynamic_table" if each.get("is_dynamic") == "Y" else each["kind"].lower().replace(" ", "_")
            for each in found
        }

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        fold, quoted = self.engine.fold, relation.quote_policy
        schema, name = fold(relation.schema or "", quoted.schema), fold(relation.identifier or "", quoted.identifier)
        for changed, now in self.query(
            f"select last_altered, current_timestamp() from {relation.information_schema('tables').render()}\n"
            f"where table_schema = {self.text(schema)} and table_name = {self.text(name)}"
        ):
            return changed, now
        raise DatabaseError(f"{relation.render()} was not found.")

    def list_schemas(self, database: str | None) -> list[str]:
        return [
            each["name"] for each in self._show(f"terse schemas in database {database or self.engine.database}") or []
        ]

    def columns(self, relation: Relation) -> list[Column]:
        found = self._records(f"describe table {relation.render()}") or []
        return [self.engine.column.from_description(each["name"], each["type"]) for each in found]

    def describe(self, sql: str) -> list[Column]:
        def compile_only(text: str) -> Response:
            with _translating(text), self._connection.cursor() as cursor:
                return Response(rows=[(column.name, _type_of(column)) for column in cursor.describe(text)])

        described = self.execute(f"select * from (\n{sql}\n)", send=compile_only)
        return [self.engine.column.from_description(*row) for row in described.rows]

    def preview(self, sql: str, limit: int | None) -> Response:
        return self.execute(sql if limit is None else f"select * from (\n{sql}\n) limit {limit}")

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        views = f"{database or self.engine.database}.information_schema"
        where = f"where upper(table_schema) in ({', '.join(self.text(schema.upper()) for schema in schemas)})"
        tables = {
            row[1:3]: CatalogTable(row[0], row[1], row[2], row[3], row[4], row[5], row[6], byte_count=row[7])
            for row in self.query(
                "select table_catalog, table_schema, table_name, table_type, comment, table_owner, row_count, bytes\n"
                f"from {views}.tables {where}"
            )
        }
        for row in self.query(
            "select table_schema, table_name, column_name, data_type, comment\n"
            f"from {views}.columns {where} order by ordinal_position"
        ):
            if row[:2] in tables:
                tables[row[:2]].columns.append(row[2:])
        return list(tables.values())

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        stage = f"@{relation.without_identifier()}.%{relation.include(False, False).render()}"
        stage = self.text(stage) if '"' in stage else stage
        put = f"put {self.text(f'file://{seed.csv_path.as_posix()}')} {stage}"
        self.execute(put, send=lambda _: self.send(put, None))  # the driver knows a PUT by its first word
        self.execute(f"copy into {relation.render()} from {stage} file_format = ({_CSV})")

    def create_table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        kind = "temporary " if temporary else "transient " if config.get("transient", True) else ""
        return f"create or replace {kind}table {relation.render()}"

    def _clauses(self, config: Json) -> str:
        clauses = " copy grants" if config.get("copy_grants") else ""
        if policy := config.get("row_access_policy"):
            clauses += f"\nwith row access policy {policy}"
        return clauses + (f"\nwith tag ({config['table_tag']})" if config.get("table_tag") else "")

    def create_table_sql(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if temporary:
            return super().create_table_sql(relation, sql, config, temporary)
        return self.create_constrained_table_sql(relation, "", "", sql, config)

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        head = f"{self.create_table_head(relation, config)} {definition}".rstrip()
        if not config.get("cluster_by"):
            return f"{head}{self._clauses(config)} as (\n{sql}\n)"
        keys = _listed(config["cluster_by"])
        # Rows that are written in order need no reclustering. CREATE takes a key only with the columns listed.
        script = f"{head}{self._clauses(config)} as (\nselect * from (\n{sql}\n) order by {keys}\n);\n"
        script += f"alter table {relation.render()} cluster by ({keys})"
        resume = f";\nalter table {relation.render()} resume recluster"
        return script + (resume if config.get("automatic_clustering") else "")

    def create_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        kind = "secure view" if config.get("secure") else "view"
        policies = self._clauses(config | {"copy_grants": False})
        grants = " copy grants" if config.get("copy_grants") else ""
        return f"create or replace {kind} {relation.render()}{policies}{grants} as (\n{sql}\n)"

    def swap_sql(self, old: Relation | None, built: Relation, new: Relation) -> list[str]:
        if old is None or not (old.is_table and built.is_table):
            return super().swap_sql(old, built, new)
        grants = " copy grants" if self.config.get("copy_grants") else ""
        return [f"{self.create_table_head(new, self.config)} clone {built.render()}{grants}", self.drop_sql(built)]

    def add_column(self, relation: Relation, column: Column) -> None:
        self.execute(f"alter table {relation.render()} add column {column.quoted} {_collated(column, column.sql_type)}")

    def alter_type_sql(self, relation: Relation, column: Column, sql_type: str) -> str:
        return super().alter_type_sql(relation, column, _collated(column, sql_type))

    def policies(self, table: Relation) -> list[str]:
        """They bind even the table's owner: https://docs.snowflake.com/en/user-guide/security-row-intro

        GET_DDL shows those that the role may not name, and only POLICY_REFERENCES those that come with a schema's tag.
        """
        name = self.text(table.render())
        definition = _TEXT.sub("", self.query(f"select get_ddl('table', {name})")[0][0])
        found = [guard.lower() for guard in _GUARD.findall(definition)]
        if self.config.get("table_tag") and "tag" in found:
            found.remove("tag")  # the config gives it to each table
        function = table.information_schema("policy_references").render()
        if referenced := self.attempt(
            f"select policy_kind from table({function}(ref_entity_name => {name}, ref_entity_domain => 'table'))"
        ):
            found += [kind.lower().replace("_", " ") for (kind,) in referenced.rows]
        return list(dict.fromkeys(found))

    def rewrite(self, relation: Relation, columns: Sequence[str], config: Json | None = None) -> None:
        """ALTER changes only a length or a precision: https://docs.snowflake.com/en/sql-reference/sql/alter-table-column"""
        super().rewrite(relation, columns, self.config | {"copy_grants": True})

    def comments(self, relation: Relation) -> dict[str, str | None]:
        schema = relation.replace(database=relation.database or self.engine.database).without_identifier()
        return {each["name"]: each.get("comment") for each in self._show(f"objects in schema {schema}") or []}

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        super().comment_on(relation, comment, {})
        if columns:
            changes = ", ".join(f"column {column.quoted} comment {self.text(text)}" for column, text in columns.items())
            self.execute(f"alter {relation.type or 'table'} {relation.render()} alter {changes}")

    @property
    def copies_grants(self) -> bool:
        """Without COPY GRANTS a table has only its future grants, which are not the model's to revoke.

        https://docs.snowflake.com/en/sql-reference/sql/create-table#label-create-table-copy-grants
        """
        return bool(self.config.get("copy_grants"))

    def grants(self, relation: Relation) -> Grants:
        grants: Grants = {}
        for each in self._records(f"show grants on {relation.type or 'table'} {relation.render()}") or []:
            if each["privilege"] != "OWNERSHIP" and each["granted_to"] == "ROLE":
                grants.setdefault(each["privilege"].lower(), []).append(each["grantee_name"].strip('"'))
        return grants

    def grant_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"grant {privilege} on {relation.type} {relation.render()} to {name}" for name in grantees)

    def revoke_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"revoke {privilege} on {relation.type} {relation.render()} from {name}" for name in grantees)
