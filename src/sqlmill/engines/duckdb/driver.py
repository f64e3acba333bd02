"""Opening a DuckDB database, and sending it SQL."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

import duckdb

from sqlmill.engines.dialect import Dialect
from sqlmill.engines.driver import Driver, DriverError, Response, offset_of
from sqlmill.engines.duckdb import DuckDB, DuckDBProfile
from sqlmill.engines.interrupts import interruptibly
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import ADAPTER_ADVICE

if TYPE_CHECKING:
    from sqlmill.sql.reading import Read

_LOCK_HOLDER = re.compile(r"Conflicting lock is held in (.+?\(PID \d+\))")
_EXCERPT = re.compile(r"\n+LINE (\d+): (.*)\n( *)\^+\s*$")
# DuckDB cannot be asked whether a transaction is open, so hooks that end or start one are noticed.
_TRANSACTION_WORD = re.compile(r"\b(begin|commit|rollback|abort|start transaction|end transaction)\b", re.I)


def database_exists(path: str) -> bool:
    """Whether the database exists. A path with a scheme, such as md: or s3://, is taken to exist."""
    return bool(re.match(r"\w\w+:", path)) or os.path.exists(os.path.expanduser(path))


def _open(profile: DuckDBProfile, dialect: Dialect, read_only: bool) -> duckdb.DuckDBPyConnection:
    path = ":memory:" if read_only and not database_exists(profile.path) else profile.path
    try:
        database = duckdb.connect(path, read_only and path != ":memory:", profile.config_options or {})
    except duckdb.Error as error:
        if holder := _LOCK_HOLDER.search(str(error)):
            raise DatabaseError(f"{path} is locked by {holder[1]}. Close it there and run again.") from None
        raise
    try:
        for options in profile.filesystems:
            _add_filesystem(database, dict(options))
        for sql in _setup_statements(profile, dialect, read_only):
            database.execute(sql)
    except Exception:
        database.close()
        raise
    return database


def _add_filesystem(database: duckdb.DuckDBPyConnection, options: Json) -> None:
    name = options.pop("fs", None)
    try:
        database.register_filesystem(import_module("fsspec").filesystem(name, **options))
    except (ImportError, TypeError, ValueError) as error:
        raise DatabaseError(f"The filesystem '{name}' cannot be loaded: {error}") from None


def _setup_statements(profile: DuckDBProfile, dialect: Dialect, read_only: bool) -> Iterator[str]:
    quoted = Relation.quoted
    for extension in profile.extensions or []:
        name, repository = (extension, None) if isinstance(extension, str) else (extension["name"], extension["repo"])
        known = repository and re.fullmatch(r"\w+", repository)
        origin = f" from {repository if known else dialect.text(repository)}" if repository else ""
        yield f"install {dialect.text(name)}{origin}; load {dialect.text(name)}"
    for number, secret in enumerate(profile.secrets, 1):
        options = {key: value for key, value in secret.items() if key not in ("name", "persistent")}
        kind = "persistent secret" if secret.get("persistent") and not read_only else "secret"
        name = quoted(secret.get("name") or f"_dbt_secret_{number}")
        yield f"create or replace {kind} {name} ({option_list(options, dialect)})"
    for entry in profile.attach or []:
        options = {key: entry.get(key) for key in ("type", "secret", "read_only") if entry.get(key)}
        options |= entry.get("options") or {}
        if entry["path"] == ":memory:":  # it cannot be opened read-only, as it would be when the main file is
            options["read_only"] = False
        if read_only and not str(entry["path"]).startswith(":memory:"):
            if not (entry.get("type") or database_exists(entry["path"])):
                continue
            options = {key: value for key, value in options.items() if key.lower() != "read_only"} | {"read_only": True}
        alias = f" as {quoted(entry['alias'])}" if entry.get("alias") else ""
        listed = f" ({option_list(options, dialect)})" if options else ""
        yield f"attach if not exists {dialect.text(entry['path'])}{alias}{listed}"


def option_list(options: Json, dialect: Dialect) -> str:
    def literal(value: object) -> str:
        if isinstance(value, dict):
            return "map {" + ", ".join(f"{dialect.text(key)}: {literal(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"({', '.join(map(literal, value))})"
        return dialect.text(value) if isinstance(value, str) else str(value)

    return ", ".join(f"{key} {literal(value)}" for key, value in options.items() if value is not None)


def _translated(error: Exception, sql: str) -> DriverError:
    """DuckDB gives an error's place only as an excerpt with a caret under it."""
    message, offset = _EXCERPT.sub("", str(error)).strip(), None
    if excerpt := _EXCERPT.search(str(error)):
        lines, number, shown = sql.split("\n"), int(excerpt[1]), excerpt[2].strip(".").strip()
        # Line numbers count from the failing statement, which need not be the first.
        index = next((index for index in range(number - 1, len(lines)) if shown in lines[index]), None)
        if index is not None:
            caret = len(excerpt[3]) - len(f"LINE {number}: ") - excerpt[2].find(shown)
            offset = offset_of(sql, index + 1, max(0, lines[index].find(shown) + caret))
    return DriverError(message, offset, is_absence="does not exist" in message)


def parser_error(cursor: duckdb.DuckDBPyConnection, sql: str) -> DatabaseError | None:
    try:
        cursor.extract_statements(sql)
    except duckdb.ParserException as error:
        return _translated(error, sql)
    return None


class DuckDBDriver(Driver):
    engine: DuckDB
    errors = (duckdb.Error,)

    def open(self) -> None:
        interruptibly(self._connect)

    def _connect(self) -> None:
        profile, dialect, target = self.engine.profile, self.engine.dialect, self.engine.target
        if target.settings.get("remote"):
            raise target.error(f"With 'remote', a file on this machine would be the wrong database.{ADAPTER_ADVICE}")
        database = self.engine.shared(lambda: _open(profile, dialect, self.read_only), lambda opened: opened.close())
        self.cursor = database.cursor()
        for key, value in profile.settings.items():
            self.cursor.execute(f"set {key} = {dialect.text(value)}")

    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        return interruptibly(lambda: self._send(sql, limit), self.interrupt)

    def _send(self, sql: str, limit: int | None) -> Response:
        if _TRANSACTION_WORD.search(sql):
            self._send_watching_transactions(sql)
        else:
            self.cursor.execute(sql)
        response = Response.fetched(self.cursor, limit)
        if response.columns == ["Count"] and len(response.rows) == 1 and isinstance(count := response.rows[0][0], int):
            response.message, response.rows_affected = f"OK {count}", count
        return response

    def read(self, sql: str, parts: Sequence[Read], limit: int | None, config: Json) -> Response:
        if len(self.cursor.extract_statements(sql)) > len(parts):
            raise DatabaseError("This command only reads, and cannot tell where each of these statements ends.")
        return self.send(sql, limit, config)

    def _send_watching_transactions(self, sql: str) -> None:
        for statement in self.cursor.extract_statements(sql):
            if statement.type != duckdb.StatementType.TRANSACTION:
                self.cursor.execute(statement)
                continue
            words = re.sub(r"(?s)/\*.*?\*/|--[^\n]*", "", statement.query).lower()
            opens = "begin" in words or "start" in words
            if opens != self.in_transaction:  # as on PostgreSQL, a needless begin or commit is no error
                self.in_transaction = opens
                self.cursor.execute(statement)

    def translate(self, error: Exception, sql: str) -> DriverError:
        return _translated(error, sql)

    def syntax_error(self, sql: str) -> DatabaseError | None:
        return parser_error(self.cursor, sql)

    def syntax_errors(self, queries: Sequence[str]) -> list[DatabaseError | None]:
        """A query picks those that may have one, since it lets Python's other threads work meanwhile."""
        asked = """select not starts_with(json_serialize_sql(unnest(?::varchar[]))::varchar, '{"error":false')"""
        try:
            doubts = self.cursor.execute(asked, [list(queries)]).fetchall()
        except duckdb.Error:
            return super().syntax_errors(queries)
        return [self.syntax_error(sql) if doubt else None for sql, (doubt,) in zip(queries, doubts, strict=True)]

    def interrupt(self) -> None:
        self.cursor.interrupt()

    def close(self) -> None:
        self.cursor.close()
