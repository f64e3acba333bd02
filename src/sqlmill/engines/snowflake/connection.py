"""Snowflake's catalog and relations. DDL commits the open transaction, so one spans only a script of DML."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from snowflake.connector.constants import FIELD_ID_TO_NAME
from snowflake.connector.cursor import ResultMetadata

from sqlmill.engines.autocommit import AutocommitConnection
from sqlmill.engines.catalog import Catalog, CatalogTable, Grants, ignoring_absence, with_columns
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Progress
from sqlmill.engines.ddl import as_list
from sqlmill.engines.driver import Response
from sqlmill.engines.executor import Send
from sqlmill.engines.relation import Relation
from sqlmill.engines.snowflake import Snowflake
from sqlmill.engines.snowflake.dialect import BEGIN, COMMIT, PAGE_ROWS, SnowflakeDdl, held_grants
from sqlmill.engines.snowflake.driver import Shared, SnowflakeDriver
from sqlmill.engines.writer import MergingWriter, Rows, Versions, Writer
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

_INLINE_ROWS, _INLINE_BYTES = 10_000, 500_000  # well within what one statement may hold
_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*'|"[^"]*\"""", re.S)
_POLICY = re.compile(r"\b(?:row access|masking|projection|aggregation|join|privacy) policy\b|\btag(?= \()", re.I)
_CSV = (
    "type = csv skip_header = 1 field_optionally_enclosed_by = '\"' escape_unenclosed_field = none "
    "empty_field_as_null = true null_if = ('')"
)


def _type_of(column: ResultMetadata) -> str:
    name = FIELD_ID_TO_NAME[column.type_code]
    if name == "FIXED":
        return f"NUMBER({column.precision},{column.scale})"
    if name == "TEXT":
        return f"VARCHAR({column.internal_size})" if column.internal_size else "VARCHAR"
    return f"{name}({column.scale})" if name.startswith("TIME") else {"REAL": "FLOAT"}.get(name, name)


def _kind_of(shown: Json) -> str:
    """An interactive table that refreshes itself is shown as dynamic too."""
    kinds = (f"{kind}_table" for kind in ("interactive", "dynamic") if shown.get(f"is_{kind}") in ("Y", True))
    return next(kinds, str(shown["kind"]).lower().replace(" ", "_"))


class SnowflakeWriter(Writer):
    def together(self, statements: Sequence[str]) -> str:
        return f"{BEGIN}{super().together(statements)}{COMMIT}"

    def add_versions(self, versions: Versions) -> str:
        return MergingWriter(self.connection).add_versions(versions)  # one pass over the table

    def refill(self, rows: Rows) -> str:
        """Truncate and insert in one transaction: https://docs.snowflake.com/en/sql-reference/sql/insert"""
        return self.insert_overwrite(rows, {})

    def insert_overwrite(self, rows: Rows, config: Json) -> str:
        """As in dbt, it replaces all of the rows: Snowflake has no partitions to name."""
        names = ", ".join(as_list(config.get("overwrite_columns") or rows.names()))
        return f"insert overwrite into {rows.target} ({names})\nselect {names} from {rows.source}"


class SnowflakeCatalog(Catalog):
    driver: SnowflakeDriver

    def _records(self, sql: str) -> list[Json] | None:
        """A statement's rows by column name. None if what it names is not there."""
        with ignoring_absence():
            response = self.executor.execute(sql)
            return [dict(zip(map(str.lower, response.columns), row, strict=True)) for row in response.rows]
        return None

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
        return {each["name"]: _kind_of(each) for each in found}

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        """Each such query needs a warehouse, so a command asks once for a whole schema."""
        shared, (database, schema, name) = self.engine.shared(Shared), self.engine.key(relation)
        with shared.asking:
            if (database, schema) not in shared.changes:
                rows = self.query(
                    "select table_name, last_altered, current_timestamp()\n"
                    f"from {relation.information_schema('tables').render()} where table_schema = {self.text(schema)}"
                )
                shared.changes[database, schema] = {table: (changed, now) for table, changed, now in rows}
        if found := shared.changes[database, schema].get(name):
            return found
        raise DatabaseError(f"{relation.render()} was not found.")

    def list_schemas(self, database: str | None) -> list[str]:
        found = self._show(f"terse schemas in database {database or self.engine.database}")
        return [each["name"] for each in found or []]

    def columns(self, relation: Relation) -> list[Column]:
        found = self._records(f"describe table {relation.render()}") or []
        return self.as_columns((each["name"], each["type"]) for each in found)

    def describe(self, sql: str) -> list[Column]:
        def compile_only(text: str) -> Response:
            with self.driver.session.cursor() as cursor:
                return Response(rows=[(column.name, _type_of(column)) for column in cursor.describe(text)])

        return self.as_columns(self.executor.execute(f"select * from (\n{sql}\n)", send=compile_only).rows)

    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        views = f"{database or self.engine.database}.information_schema"
        where = f"where upper(table_schema) in ({', '.join(self.text(schema.upper()) for schema in schemas)})"
        described = "table_catalog, table_schema, table_name, table_type, comment, table_owner, row_count, bytes"
        columns = "table_schema, table_name, column_name, data_type, comment"
        return with_columns(
            self.query(f"select {described}\nfrom {views}.tables {where}"),
            self.query(f"select {columns}\nfrom {views}.columns {where} order by ordinal_position"),
        )

    def policies(self, table: Relation) -> list[str]:
        """Its policies, which bind even its owner: https://docs.snowflake.com/en/user-guide/security-row-intro

        GET_DDL shows those that the role may not name, and only POLICY_REFERENCES those that come with a schema's tag.
        """
        name = self.text(table.render())
        definition = _TEXT.sub("", self.query(f"select get_ddl('table', {name})")[0][0])
        found = [policy.lower() for policy in _POLICY.findall(definition)]
        if self.executor.config.get("table_tag") and "tag" in found:
            found.remove("tag")  # the config gives it to each table
        function = table.information_schema("policy_references").render()
        if referenced := self.executor.attempt(
            f"select policy_kind from table({function}(ref_entity_name => {name}, ref_entity_domain => 'table'))"
        ):
            found += [kind.lower().replace("_", " ") for (kind,) in referenced.rows]
        return list(dict.fromkeys(found))

    def comments(self, relation: Relation) -> dict[str, str | None]:
        schema = relation.replace(database=relation.database or self.engine.database).without_identifier()
        return {each["name"]: each.get("comment") for each in self._show(f"objects in schema {schema}") or []}

    def grants(self, relation: Relation) -> Grants:
        name = SnowflakeDdl(self.engine.dialect, self.executor.node).named(relation)
        return held_grants(self._records(f"show grants on {name}") or [])


class SnowflakeConnection(AutocommitConnection):
    engine: Snowflake
    driver_class, catalog_class, writer_class = SnowflakeDriver, SnowflakeCatalog, SnowflakeWriter
    _query_tag: str | None = None  # the node's own, while one is set
    _warehouse: str | None = None
    _first_warehouse: str | None = None  # the user's default, if the profile names none

    def _execute(self, sql: str, limit: int | None, send: Send | None) -> Response:
        self._follow_node()
        try:
            return super()._execute(sql, limit, send)
        except DatabaseError:
            self.rollback()  # now, since the next DROP would commit half of the script
            raise

    def _follow_node(self) -> None:
        """Give the session the node's tag and warehouse, or else the profile's."""
        tag, warehouse = self.config.get("query_tag"), self.config.get("snowflake_warehouse")
        profile, run = self.engine.profile, partial(self._dispatch, limit=None, send=None)
        if tag != self._query_tag:
            shown = tag or profile.query_tag
            run(f"alter session set query_tag = {self.text(shown)}" if shown else "alter session unset query_tag")
            self._query_tag = tag
        if warehouse != self._warehouse:
            if self._warehouse is None and not (profile.warehouse or self._first_warehouse):
                current = run("select current_warehouse()").rows[0][0]
                self._first_warehouse = current and Relation.quoted(current)
            if chosen := warehouse or profile.warehouse or self._first_warehouse:
                run(f"use warehouse {chosen}")
            self._warehouse = warehouse

    def rollback(self) -> None:
        if self.driver.in_transaction:
            self.driver.in_transaction = False
            try:
                self.execute_cleanup("rollback")
            except DatabaseError:
                self.driver.close()  # so that nothing more can commit what is half done

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Progress) -> Iterator[str]:
        """A small seed goes in the statement, as in dbt: https://docs.snowflake.com/en/sql-reference/constructs/values"""
        if seed.row_count > _INLINE_ROWS or seed.csv_path.stat().st_size > _INLINE_BYTES:
            with super().seed_texts(beside, seed, progress) as table:
                yield table
            return
        rows = (", ".join("null" if cell is None else self.text(cell) for cell in row) for row in seed.rows())
        values, names = "),\n(".join(rows), ", ".join(f"c{number}" for number in range(len(seed.columns)))
        yield f"(values\n({values})\n) as texts ({names})"

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        stage = f"@{relation.without_identifier()}.%{relation.include(False, False).render()}"
        stage = self.text(stage) if '"' in stage else stage
        put = f"put {self.text(f'file://{seed.csv_path.as_posix()}')} {stage}"
        self.execute(put, send=lambda _: self.driver.send(put, None, {}))  # the client knows a PUT by its first word
        self.execute(f"copy into {relation.render()} from {stage} file_format = ({_CSV})")

    def swap_sql(self, old: Relation | None, built: Relation, new: Relation) -> list[str]:
        if old is None or not (old.is_table and built.is_table):
            return super().swap_sql(old, built, new)
        # A clone is not reclustered until it is told to be: https://docs.snowflake.com/en/user-guide/object-clone
        resume = [f"alter table {new.render()} resume recluster"] if self.config.get("cluster_by") else []
        return [self.ddl.clone(new, built, self.config), *resume, self.ddl.drop(built)]

    def rewrite(self, relation: Relation, columns: Sequence[str], config: Json | None = None) -> None:
        """ALTER changes only a length or a precision: https://docs.snowflake.com/en/sql-reference/sql/alter-table-column"""
        super().rewrite(relation, columns, self.config | {"copy_grants": True})
