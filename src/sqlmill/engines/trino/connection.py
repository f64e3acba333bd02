"""Talking to Trino."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import trino
from trino.exceptions import Error, HttpError, TrinoQueryError

from sqlmill.engines.autocommit import AutocommitConnection, Way
from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Grants, Response
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.statements import offset_of
from sqlmill.engines.trino.signing_in import client_arguments
from sqlmill.engines.writer import MergingWriter, Writer
from sqlmill.errors import DatabaseError, SqlmillError, suggest
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.engines.trino import Trino
    from sqlmill.seeds import Seed, SeedColumn

_BATCH_CHARACTERS = 900_000  # the server's query.max-length is a million unless it is raised
_ON_TABLE_EXISTS = ("rename", "drop", "replace", "skip")
_SESSION_CHANGES = ("SET ", "RESET ", "USE", "PREPARE")  # how their update types start
_PLACE = re.compile(r"^line \d+:\d+: ")
_FINER_THAN_MILLISECONDS = re.compile(r"\.\d{3}\d*[1-9]")


class TrinoError(DatabaseError):
    name: str | None = None  # such as TABLE_NOT_FOUND


def _translate(error: Exception, sql: str) -> TrinoError:
    if not isinstance(error, TrinoQueryError):
        return TrinoError(str(error))
    translated = TrinoError(_PLACE.sub("", error.message))
    translated.name = error.error_name
    if place := error.error_location:
        translated.offset = offset_of(sql, place[0], place[1] - 1)
    return translated


class TrinoConnection(AutocommitConnection):
    takes_scripts = False
    engine: Trino

    def __init__(self, engine: Trino) -> None:
        super().__init__(engine)
        self._clients: dict[str, Any] = {}
        self._cursor: Any = None
        self._is_replacing = False
        self._session_changed_by: str | None = None

    @property
    def _node_id(self) -> str:
        return self.node.unique_id if self.node else ""

    def _client(self) -> Any:
        """A model's own tags and headers can route it to another cluster, so they get a session of their own."""
        # In dbt a hook's SET SESSION ends with its node. One that made inserts overwrite must not reach the next.
        if self._session_changed_by not in (None, self._node_id):
            self.close()
            self._clients, self._session_changed_by = {}, None
        routing = {key: self.config[key] for key in ("client_tags", "http_headers") if self.config.get(key)}
        if (key := json.dumps(routing)) not in self._clients:
            arguments = client_arguments(self.engine.settings) | routing
            self._clients[key] = trino.dbapi.connect(auth=self.engine.authentication, **arguments)
        return self._clients[key]

    def send(self, sql: str, limit: int | None) -> Response:
        try:
            cursor = self._cursor = self._client().cursor(stats_callback=self._on_progress)
            cursor.execute(sql)
            rows = cursor.fetchall() if limit is None or cursor.update_type else cursor.fetchmany(max(1, limit))[:limit]
            columns = [column.name for column in cursor.description or []]
            if limit is not None and not cursor.update_type:
                cursor.cancel()  # the rest of the rows are not wanted
        except (Error, HttpError, OSError) as error:
            raise _translate(error, sql) from None
        if self.cancelled and cursor.stats.get("state") != "FINISHED":  # the client just stops, with part of the rows
            raise DatabaseError("The run was cancelled.")
        if not cursor.update_type:
            return Response("OK", None, columns, list(map(tuple, rows)))
        if cursor.update_type.startswith(_SESSION_CHANGES):
            self._session_changed_by = self._node_id
        count = cursor.rowcount if cursor.rowcount >= 0 else None
        return Response(cursor.update_type if count is None else f"{cursor.update_type} {count}", count)

    def _on_progress(self, statistics: Json) -> None:
        if self.cancelled:  # it may have come before the query had an address to cancel
            self.interrupt()

    def interrupt(self) -> None:
        with suppress(Error, HttpError, OSError):
            if self._cursor is not None:
                self._cursor.cancel()

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def writer(self, table: Sql) -> Writer:
        return MergingWriter(self)

    def _information(self, database: str | None, view: str) -> str:
        return f"{Relation.quoted(database or self.engine.database or '')}.information_schema.{view}"

    def _materialized_views(self, database: str | None, schemas: str) -> str:
        catalog = self.text((database or self.engine.database or "").lower())
        return f"system.metadata.materialized_views where catalog_name = {catalog} and schema_name in ({schemas})"

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        name = self.text((schema.schema or "").lower())
        # information_schema calls a materialized view a table, so its own row comes later and prevails.
        rows = self.query(
            f"select 0, null, null from {self._information(schema.database, 'schemata')} where schema_name = {name}\n"
            "union all select 1, table_name, if(table_type = 'VIEW', 'view', 'table')\n"
            f"from {self._information(schema.database, 'tables')} where table_schema = {name}\n"
            f"union all select 2, name, 'materialized_view' from {self._materialized_views(schema.database, name)}"
        )
        return {name: kind for rank, name, kind in sorted(rows) if rank} if rows else None

    def list_schemas(self, database: str | None) -> list[str]:
        return [name for (name,) in self.query(f"select schema_name from {self._information(database, 'schemata')}")]

    def columns(self, relation: Relation) -> list[Column]:
        try:
            return self.describe(f"select * from {relation.render()}")
        except TrinoError as error:
            if error.name in ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND"):
                return []
            raise

    def describe(self, sql: str) -> list[Column]:
        self.execute(f"select * from (\n{sql}\n) limit 0")
        return [self.engine.column.from_description(each.name, each.type_code) for each in self._cursor.description]

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        database = database or self.engine.database or ""
        names = ", ".join(self.text(schema.lower()) for schema in schemas)
        tables = {
            (schema, name): CatalogTable(database, schema, name, kind, comment)
            for schema, name, kind, comment in self.query(
                "select table_schema, t.table_name, if(m.name is null, table_type, 'MATERIALIZED VIEW'), comment\n"
                f"from {self._information(database, 'tables')} t\n"
                "left join (select * from system.metadata.table_comments\n"
                f"  where catalog_name = {self.text(database.lower())} and schema_name in ({names})) c\n"
                "  on c.schema_name = table_schema and c.table_name = t.table_name\n"
                f"left join (select schema_name, name from {self._materialized_views(database, names)}) m\n"
                f"  on m.schema_name = table_schema and m.name = t.table_name\nwhere table_schema in ({names})"
            )
        }
        for row in self.query(
            "select table_schema, table_name, column_name, data_type, comment\n"
            f"from {self._information(database, 'columns')} where table_schema in ({names}) order by ordinal_position"
        ):
            if row[:2] in tables:
                tables[row[:2]].columns.append(row[2:])
        return list(tables.values())

    def seed_type(self, seed: Seed, column: SeedColumn) -> str:
        if column.kind == "timestamp":  # a Hive catalog takes only the precision that it is set to, at first 3
            index = seed.columns.index(column)
            if not any(_FINER_THAN_MILLISECONDS.search(row[index] or "") for row in seed.rows()):
                return "timestamp"
        return super().seed_type(seed, column)

    def _batches(self, seed: Seed) -> Iterator[tuple[int, str]]:
        """Queries for a seed's rows, each with their number. Planning VALUES takes 50 times as long as JSON."""
        columns = ", ".join(f"cells[{number + 1}] as c{number}" for number in range(len(seed.columns)))

        def query(rows: list[str]) -> tuple[int, str]:
            cells = f"cast(json_parse('[{','.join(rows)}]') as array(array(varchar)))"
            return len(rows), f"select {columns} from unnest({cells}) as loaded (cells)"

        batch: list[str] = []
        room = _BATCH_CHARACTERS - len(columns)
        size = 0
        for row in seed.rows():
            text = json.dumps(row, separators=(",", ":")).replace("'", "''")
            if batch and size + len(text) > room:
                yield query(batch)
                batch, size = [], 0
            batch.append(text)
            size += len(text) + 1
        yield query(batch)

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Callable[[float], None]) -> Iterator[str]:
        count, sql = next(self._batches(seed))
        if count == seed.row_count:
            yield f"({sql})"
            return
        with super().seed_texts(beside, seed, progress) as table:
            yield table

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        done = 0
        for count, sql in self._batches(seed):
            self.execute(f"insert into {relation.render()} {sql}")
            done += count
            progress(done / seed.row_count)

    @property
    def _on_table_exists(self) -> str | None:
        choice = self.config.get("on_table_exists")
        if choice is not None and choice not in _ON_TABLE_EXISTS:
            hint = suggest(str(choice), _ON_TABLE_EXISTS) or f" Use one of: {', '.join(_ON_TABLE_EXISTS)}."
            raise SqlmillError(f"'on_table_exists' cannot be '{choice}'.{hint}")
        return choice

    def keeps(self, existing: Relation) -> bool:
        is_table_model = self.config.get("materialized") in ("table", "incremental")
        return is_table_model and existing.is_table and self._on_table_exists == "skip"

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        choice = self._on_table_exists
        if not new.is_table and (old is None or old.type == new.type):
            return "statement"
        is_in_steps = bool((self.config.get("contract") or {}).get("enforced"))
        if old is None and not is_in_steps:
            return "statement"
        can_replace = choice == "replace" or (choice is None and new.database not in self.engine.cannot_replace)
        if can_replace and old and old.type == new.type and not is_in_steps:
            return "statement"
        has_own_place = {"location", "external_location"} & set(self.config.get("properties") or {})
        return "copy" if choice == "drop" or has_own_place else "rename"

    def replace(self, old: Relation | None, new: Relation, create: Callable[[Relation], object]) -> None:
        self._is_replacing = old is not None and new.is_table and self.way_to_replace(old, new) == "statement"
        try:
            return super().replace(old, new, create)
        except TrinoError as error:
            # Only some connectors replace tables, and only since Trino 431. Both refusals come before any work.
            is_refusal = "does not support replacing tables" in error.message or "input 'table'" in error.message
            if not (self._is_replacing and is_refusal and self._on_table_exists is None):
                raise
        finally:
            self._is_replacing = False
        self.engine.cannot_replace.add(new.database or "")
        return super().replace(old, new, create)

    def policies(self, table: Relation) -> list[str]:
        """Access control lists them nowhere, but Trino refuses to plan an UPDATE of a table that has one.

        https://trino.io/docs/current/security/file-system-access-control.html#table-rules
        """
        column = self.columns(table)[0].quoted
        try:
            self.execute(f"explain (type validate) update {table.render()} set {column} = {column}")
        except TrinoError as error:
            return re.findall("row filter|column mask", error.message)
        return []

    def _properties(self, config: Json) -> str:
        given = config.get("properties") or {}
        if not isinstance(given, dict):
            raise SqlmillError("'properties' takes a mapping, such as {format: \"'PARQUET'\"}.")
        named = {"format": config.get("file_format"), "type": config.get("table_format")}
        properties = {key: self.text(value) for key, value in named.items() if value} | given
        return f"\nwith ({', '.join(f'{key} = {value}' for key, value in properties.items())})" if properties else ""

    def create_table_sql(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if temporary:
            return f"create table {relation.render()} as (\n{sql}\n)"
        verb = "create or replace" if self._is_replacing else "create"
        return f"{verb} table {relation.render()}{self._properties(config)} as (\n{sql}\n)"

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        table = relation.render()
        return f"create table {table} {definition}{self._properties(config)};\ninsert into {table} ({names})\n{sql}"

    def create_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        security = str(config.get("view_security") or "definer").lower()
        if security not in ("definer", "invoker"):
            raise SqlmillError(f"'view_security' is definer or invoker, not '{security}'.")
        return f"create or replace view {relation.render()} security {security} as\n{sql}\n"

    def create_materialized_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        grace = f"\ngrace period {config['grace_period']}" if config.get("grace_period") else ""
        head = f"create or replace materialized view {relation.render()}{grace}{self._properties(config)}"
        return f"{head} as\n{sql}\n;\nrefresh materialized view {relation.render()}"

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        # A materialized view takes its comment only when it is made.
        super().comment_on(relation, None if relation.is_materialized_view else comment, columns)

    def grants(self, relation: Relation) -> Grants:
        grants: Grants = {}
        schema, name = (self.text((part or "").lower()) for part in (relation.schema, relation.identifier))
        for privilege, grantee in self.query(
            f"select lower(privilege_type), grantee from {self._information(relation.database, 'table_privileges')}\n"
            f"where table_schema = {schema} and table_name = {name} and grantee <> current_user"
        ):
            grants.setdefault(privilege, []).append(grantee)
        return grants

    def grantee(self, name: str) -> str:
        return Relation.quoted(name.strip('"'))

    def grant_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"grant {privilege} on {relation.render()} to {self.grantee(name)}" for name in grantees)

    def revoke_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return ";\n".join(f"revoke {privilege} on {relation.render()} from {name}" for name in grantees)
