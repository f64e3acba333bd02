"""Talking to DuckDB."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb

from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Connection, Response
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.duckdb import DuckDB
from sqlmill.engines.duckdb.tables import Definition
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, DataError, SqlmillError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

_LOCK_HOLDER = re.compile(r"Conflicting lock is held in (.+?\(PID \d+\))")
_EXCERPT = re.compile(r"\n+LINE (\d+): (.*)\n( *)\^+\s*$")
# DuckDB cannot be asked whether a transaction is open, so hooks that end or start one are noticed.
_TRANSACTION_WORD = re.compile(r"\b(begin|commit|rollback|abort|start transaction|end transaction)\b", re.I)


def _is_there(path: str) -> bool:
    """Opening it would make no file. A path with a scheme, such as md: or s3://, is taken to exist."""
    return bool(re.match(r"\w\w+:", path)) or os.path.exists(os.path.expanduser(path))


def open_database(path: str, settings: Json, dialect: Dialect, read_only: bool) -> duckdb.DuckDBPyConnection:
    if read_only and not _is_there(path):
        path = ":memory:"
    try:
        database = duckdb.connect(path, read_only and path != ":memory:", settings.get("config_options") or {})
    except duckdb.Error as error:
        if holder := _LOCK_HOLDER.search(str(error)):
            raise DatabaseError(f"{path} is locked by {holder[1]}. Close it there and run again.") from None
        raise DatabaseError(str(error)) from None
    try:
        for sql in _setup_statements(settings, dialect, read_only):
            database.execute(sql)
    except duckdb.Error as error:
        database.close()
        raise DatabaseError(_EXCERPT.sub("", str(error))) from None
    return database


def _setup_statements(settings: Json, dialect: Dialect, read_only: bool) -> Iterator[str]:
    quoted = Relation.quoted
    for extension in settings.get("extensions") or []:
        name, repository = (extension, None) if isinstance(extension, str) else (extension["name"], extension["repo"])
        known = repository and re.fullmatch(r"\w+", repository)
        origin = f" from {repository if known else dialect.text(repository)}" if repository else ""
        yield f"install {dialect.text(name)}{origin}; load {dialect.text(name)}"
    for number, secret in enumerate(settings.get("secrets") or [], 1):
        options = {key: value for key, value in secret.items() if key not in ("name", "persistent")}
        kind = "persistent secret" if secret.get("persistent") and not read_only else "secret"
        name = quoted(secret.get("name") or f"_dbt_secret_{number}")
        yield f"create or replace {kind} {name} ({_options(options, dialect)})"
    for entry in settings.get("attach") or []:
        options = {key: entry.get(key) for key in ("type", "secret", "read_only") if entry.get(key)}
        options |= entry.get("options") or {}
        if entry["path"] == ":memory:":  # it cannot be opened read-only, as it would be when the main file is
            options["read_only"] = False
        if read_only and not str(entry["path"]).startswith(":memory:"):
            if not (entry.get("type") or _is_there(entry["path"])):
                continue
            options = {key: value for key, value in options.items() if key.lower() != "read_only"} | {"read_only": True}
        alias = f" as {quoted(entry['alias'])}" if entry.get("alias") else ""
        listed = f" ({_options(options, dialect)})" if options else ""
        yield f"attach if not exists {dialect.text(entry['path'])}{alias}{listed}"


def _options(options: Json, dialect: Dialect) -> str:
    def literal(value: Any) -> str:
        if isinstance(value, dict):
            return "map {" + ", ".join(f"{dialect.text(key)}: {literal(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"({', '.join(map(literal, value))})"
        return dialect.text(value) if isinstance(value, str) else str(value)

    return ", ".join(f"{key} {literal(value)}" for key, value in options.items() if value is not None)


def _translate(error: duckdb.Error, sql: str) -> DatabaseError:
    """DuckDB gives an error's place only as an excerpt with a caret under it."""
    excerpt = _EXCERPT.search(str(error))
    translated = DatabaseError(_EXCERPT.sub("", str(error)).strip())
    if excerpt:
        lines, number, shown = sql.split("\n"), int(excerpt[1]), excerpt[2].strip(".").strip()
        # Line numbers count from the failing statement, which need not be the first.
        index = next((index for index in range(number - 1, len(lines)) if shown in lines[index]), None)
        if index is not None:
            caret = len(excerpt[3]) - len(f"LINE {number}: ") - excerpt[2].find(shown)
            column = max(0, lines[index].find(shown) + caret)
            translated.offset = sum(len(line) + 1 for line in lines[:index]) + column
    return translated


class DuckDBConnection(Connection):
    engine: DuckDB

    def __init__(self, engine: DuckDB, cursor: duckdb.DuckDBPyConnection, settings: Json, external_root: str) -> None:
        super().__init__(engine)
        self._cursor, self._external_root = cursor, external_root
        self.has_transactions = not settings.get("disable_transactions")
        for key, value in (settings.get("settings") or {}).items():
            self.send(f"set {key} = {self.text(value)}", None)

    def send(self, sql: str, limit: int | None) -> Response:
        try:
            if _TRANSACTION_WORD.search(sql):
                self._send_watching_transactions(sql)
            else:
                self._cursor.execute(sql)
            if not (description := self._cursor.description):
                return Response()
            rows = self._cursor.fetchall() if limit is None else self._cursor.fetchmany(limit)
        except duckdb.Error as error:
            raise _translate(error, sql) from None
        columns = [column[0] for column in description]
        if columns == ["Count"] and len(rows) == 1 and isinstance(rows[0][0], int):
            return Response(f"OK {rows[0][0]}", rows[0][0], columns, rows)
        return Response("OK", None, columns, rows)

    def _send_watching_transactions(self, sql: str) -> None:
        for statement in self._cursor.extract_statements(sql):
            if statement.type != duckdb.StatementType.TRANSACTION:
                self._cursor.execute(statement)
                continue
            words = re.sub(r"(?s)/\*.*?\*/|--[^\n]*", "", statement.query).lower()
            opens = "begin" in words or "start" in words
            if opens != self.in_transaction:  # as on PostgreSQL, a needless begin or commit is no error
                self.in_transaction = opens
                self._cursor.execute(statement)

    def rollback(self) -> None:
        if self.in_transaction:
            self.execute_cleanup("rollback")

    @contextmanager
    def atomically(self) -> Iterator[None]:
        if self.in_transaction:
            yield
            return
        self.execute("begin")
        try:
            yield
            self.commit()
        finally:
            self.rollback()

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        """The file is locked already. Indexes that the node drops, and no hook makes again, are named."""
        if known and known.is_table and self.engine.added_indexes is None:
            self.engine.added_indexes = self._added_indexes()
        yield known
        key = tuple(str(part).lower() for part in relation.path)
        if before := (self.engine.added_indexes or {}).get(key):
            after = self._added_indexes().get(key, {})
            self.warn_of_dropped(relation, [sql for name, sql in before.items() if name not in after])

    def _added_indexes(self) -> dict[tuple[str, ...], dict[str, str]]:
        """By table and name, without those of the `indexes` config, which are named by 32 hexadecimal digits."""
        found: dict[tuple[str, ...], dict[str, str]] = {}
        for *table, name, sql in self.query(
            "select lower(database_name), lower(schema_name), lower(table_name), index_name, sql\n"
            "from duckdb_indexes() where index_name !~ '[0-9a-f]{32}'"
        ):
            found.setdefault(tuple(table), {})[name] = sql
        return found

    def interrupt(self) -> None:
        self._cursor.interrupt()

    def close(self) -> None:
        self._cursor.close()

    def claim(self, name: str) -> bool | None:
        # Only one process at a time can write a file, and a server such as MotherDuck has no such limit.
        return None if re.match(r"\w\w+:", str(self.engine.place())) else True

    def reach(self, other: Engine) -> None:
        path = other.place()
        if other.name != self.engine.name or path == self.engine.place():
            super().reach(other)
        elif not _is_there(str(path)):
            raise SqlmillError(f"The target '{other.target.name}' has no database at {path}.")
        elif str(other.database).lower() == str(self.engine.database).lower():
            raise SqlmillError(
                f"The target '{other.target.name}' is another file with this database's name, {other.database}, "
                "so DuckDB cannot open both. Rename one of the files."
            )
        else:
            self.execute(
                f"attach if not exists {self.text(path)} as {Relation.quoted(str(other.database))} (read_only)"
            )

    def syntax_error(self, sql: str) -> DatabaseError | None:
        try:
            self._cursor.extract_statements(sql)
        except duckdb.ParserException as error:
            return _translate(error, sql)
        return None

    def _in_schemas(self, database: str | None, schemas: Sequence[str]) -> str:
        names = ", ".join(self.text(schema.lower()) for schema in schemas)
        database = database or self.engine.database or ""
        return f"lower(database_name) = {self.text(database.lower())} and lower(schema_name) in ({names})"

    def is_table(self, relation: Relation) -> str:
        """The condition that finds a table in DuckDB's listings."""
        name = self.text((relation.identifier or "").lower())
        return f"{self._in_schemas(relation.database, [relation.schema or ''])} and lower(table_name) = {name}"

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        where = self._in_schemas(schema.database, [schema.schema or ""])
        rows = self.query(
            f"select null, null from duckdb_schemas() where {where}\n"
            f"union all select table_name, 'table' from duckdb_tables() where {where}\n"
            f"union all select view_name, 'view' from duckdb_views() where {where} and not internal"
        )
        return {name: kind for name, kind in rows if name is not None} if rows else None

    def columns(self, relation: Relation) -> list[Column]:
        # information_schema.columns reads every table's columns to answer for one.
        try:
            return self.describe(f"select * from {relation.render()}")
        except DatabaseError as error:
            if "does not exist" in error.message:
                return []
            raise

    def describe(self, sql: str) -> list[Column]:
        rows = self.query(f"describe (\n{sql}\n)")
        return [self.engine.column.from_description(row[0], row[1]) for row in rows]

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        options = "header, auto_detect false, delim ',', quote '\"', escape '\"', allow_quoted_nulls false"
        options += f", max_line_size {max(2_000_000, seed.max_row_bytes)}"
        self.execute(f"copy {relation.render()} from {self.text(seed.csv_path)} ({options})")

    def view_sql(self, view: Relation) -> str:
        views = "(select *, view_name as table_name from duckdb_views())"
        return str(self.query(f"select sql from {views} where {self.is_table(view)}")[0][0])

    def comments(self, relation: Relation) -> dict[str, str | None]:
        where = self._in_schemas(relation.database, [relation.schema or ""])
        tables = f"select table_name, comment from duckdb_tables() where {where}"
        return dict(self.query(f"{tables}\nunion all select view_name, comment from duckdb_views() where {where}"))

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        where = self._in_schemas(database, schemas)
        tables = {
            row[1:3]: CatalogTable(row[0], row[1], row[2], row[3], comment=row[4], row_count=row[5])
            for row in self.query(
                "select database_name, schema_name, table_name, 'BASE TABLE', comment, estimated_size\n"
                f"from duckdb_tables() where {where} union all\n"
                "select database_name, schema_name, view_name, 'VIEW', comment, null\n"
                f"from duckdb_views() where {where} and not internal"
            )
        }
        for row in self.query(
            "select schema_name, table_name, column_name, data_type, comment\n"
            f"from duckdb_columns() where {where} and not internal order by column_index"
        ):
            tables[row[:2]].columns.append(row[2:])
        return list(tables.values())

    def replace(self, old: Relation | None, new: Relation, create: Callable[[Relation], object]) -> None:
        if old is not None and old.is_view and self.in_transaction:
            self.drop(old)  # views are bound when they are read, so dependents are unharmed
            old = None
        elif old is not None and self.in_transaction and (self.config.get("contract") or {}).get("enforced"):
            # DuckDB neither drops a table that a foreign key points at, nor renames one that has such a key.
            self._detach_children(old)
            self.drop(old)
            old = None
        super().replace(old, new, create)

    def publish(self, old: Relation | None, built: Relation, new: Relation) -> None:
        with self.atomically():
            if old is not None:
                self._detach_children(old)
                self.drop(old)
            if (definition := Definition(self, built)).stops_renaming:
                definition.move(new)
            else:
                self.rename(built, new)

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        alter = super().retype_column
        Definition(self, relation).retype(column, sql_type, lambda table: alter(table, column, sql_type))

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        alter = super().rename_column
        Definition(self, relation).rename(column, name, lambda table: alter(table, column, name))

    def drop_column(self, relation: Relation, column: Column) -> None:
        alter = super().drop_column
        Definition(self, relation).rename(column, None, lambda table: alter(table, column))

    def _detach_children(self, parent: Relation) -> None:
        beside = self._in_schemas(parent.database, [parent.schema or ""])
        for (name,) in self.query(
            f"select distinct table_name from duckdb_constraints() where {beside}\n"
            f"and lower(referenced_table) = lower({self.text(parent.identifier)}) and table_name <> referenced_table"
        ):
            child = parent.replace(identifier=name)
            if not self.is_projects(child):
                raise DataError(f"The foreign key of {child} is not part of this project, and stops a rebuild.")
            self._detach_children(child)
            copy = self.aside(child)
            self.execute(f"create table {copy} as select * from {child}")
            self.swap(child, copy, child)
            self.reporter.info(f"{child.schema}.{name} has no constraints until its model is next built.", self.node)

    def referenced_name(self, relation: Relation) -> str:
        return relation.include(database=False).render()

    def create_function_sql(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        parameters = ", ".join(
            argument["name"] + ("" if argument.get("default_value") is None else f" := {argument['default_value']}")
            for argument in signature["arguments"]
        )
        returns = signature["returns"]
        result = f"cast((\n{body}\n) as {returns['data_type']})" if returns else f"table (\n{body}\n)"
        return f"create or replace macro {name.render()}({parameters}) as {result}"

    def export(self, table: Relation | None, view: Relation, config: Json) -> str:
        options = {str(key).lower(): value for key, value in (config.get("options") or {}).items()}
        location = config.get("location")
        extension = os.path.splitext(location or "")[1].lstrip(".").lower()
        kind = config.get("format") or options.get("format") or extension
        if kind not in ("csv", "json", "parquet"):
            if config.get("format"):
                raise SqlmillError(f"An external model's format is csv, json or parquet, not '{kind}'.")
            kind = "parquet"
        partitions = options.pop("partition_by", None)
        if isinstance(partitions, str):
            partitions = [name.strip() for name in partitions.strip("()").split(",")]
        location = location or f"{self._external_root}/{view.identifier}{'' if partitions else f'.{kind}'}"
        options |= {
            "format": kind,
            "partition_by": partitions,
            "delimiter": config.get("delimiter", options.get("delimiter")),
        }
        if table is not None:
            if "://" not in location:
                os.makedirs(os.path.dirname(location) or ".", exist_ok=True)
            self.execute(f"copy {table.render()} to {self.text(location)} ({_options(options, self.engine.dialect)})")
        if partitions or options.get("per_thread_output"):
            location += "/*" * len(partitions or []) + f"/*.{kind}"
        reading = dict(config.get(f"{kind}_read_options") or {})
        if kind == "csv":  # guessed types would turn '007' into 7
            reading = {"header": options.get("header", True), "delim": options["delimiter"] or ",", **reading}
            if table is not None:
                reading.setdefault("types", {column.name: column.sql_type for column in self.columns(table)})
        arguments = "".join(f", {key} = {self._argument(value)}" for key, value in reading.items())
        return f"select * from read_{kind}({self.text(location)}{arguments})"

    def _argument(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.text(key)}: {self._argument(item)}" for key, item in value.items()) + "}"
        return self.text(value) if isinstance(value, str) else str(value)

    def python_frame(self, relation: str) -> Any:
        return self._cursor.sql(f"select * from {relation}")

    @contextmanager
    def python_result(self, run: Callable[[Any], Any]) -> Iterator[str]:
        name = f"python_model_{os.urandom(5).hex()}"
        result = run(self._cursor)
        try:
            self._cursor.register(name, result)
        except duckdb.Error:
            raise SqlmillError(
                f"model() must return a relation or a data frame, not {type(result).__name__}."
            ) from None
        yield f"select * from {name}"
        self._cursor.unregister(name)
