"""Sending SQL to PostgreSQL."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING

import psycopg
from psycopg.pq import TransactionStatus

from sqlmill.engines.driver import Driver, DriverError, Response, Row
from sqlmill.engines.postgres import Postgres, PostgresProfile
from sqlmill.engines.postgres.checks import lock_key
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.sql.reading import Read

LIBPQ_KEYS = (
    *("host", "port", "user", "password", "connect_timeout", "keepalives_idle", "application_name"),
    *("sslmode", "sslcert", "sslkey", "sslrootcert"),
)


def _translate(error: psycopg.Error, skipped: int = 0) -> DriverError:
    found = error.diag
    parts = [found.message_primary or str(error).strip(), found.message_detail, found.message_hint]
    if found.context and found.context.startswith("COPY"):
        parts.append(found.context)
    offset = int(found.statement_position) - 1 - skipped if found.statement_position else None
    return DriverError("\n".join(filter(None, parts)), offset, error.sqlstate or "")


def _open(profile: PostgresProfile) -> psycopg.Connection[Row]:
    parameters: Json = {key: str(value) for key, value in profile.given(*LIBPQ_KEYS).items() if value}
    if profile.search_path:
        parameters["options"] = "-c search_path=" + re.sub(r"([\\ ])", r"\\\1", profile.search_path)
    parameters |= {"dbname": profile.database, "client_encoding": "utf8"}
    attempt = 0
    while True:
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        except psycopg.Error as error:
            refused_for_good = re.search("authentication failed|does not exist|not permitted", str(error))
            if attempt >= profile.retries or refused_for_good:
                raise DatabaseError(" ".join(str(error).split())) from None
            time.sleep(attempt**2)
            attempt += 1


class PostgresDriver(Driver):
    engine: Postgres
    errors = (psycopg.Error,)
    queued = ""  # statements that are sent with the next one, which saves a round trip each

    def open(self) -> None:
        self._connection = _open(self.engine.profile)
        self.cursor = self._connection.cursor()
        if role := self.engine.profile.role:
            self.send(f"set role {role}", None, {})
        self.send(f"select pg_advisory_lock_shared({lock_key(self.engine.run.token)})", None, {})
        # Otherwise a killed run's query goes on, and keeps its locks. Not every server has the setting.
        with suppress(DatabaseError):
            if self._connection.info.server_version >= 140000:
                self.send("set client_connection_check_interval = 200", None, {})
        if self.read_only:
            self.send("set default_transaction_read_only = on", None, {})

    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        prefix, self.queued, cursor = self.queued, "", self.cursor
        try:
            # In a pipeline, the server refuses a second statement.
            with self._connection.pipeline() if self.read_only else nullcontext():
                cursor.execute((prefix + sql).encode())
            while cursor.nextset():
                pass
            response = Response.fetched(cursor, limit)
            response.message = cursor.statusmessage or "OK"
            response.rows_affected = cursor.rowcount  # as in dbt, -1 for a statement that counts no rows
            return response
        except psycopg.Error as error:
            raise _translate(error, len(prefix)) from None
        finally:
            self.in_transaction = self._connection.pgconn.transaction_status != TransactionStatus.IDLE

    def read(self, sql: str, parts: Sequence[Read], limit: int | None, config: Json) -> Response:
        """A query has a transaction of its own, which is rolled back. So it cannot lift the mode for the next one."""
        from sqlmill.engines.postgres.effects import refuse_effects

        self.queued = ""
        if not any(part.kind in ("read", "setting") for part in parts):
            self.in_transaction = False
            return Response()
        if parts[0].kind == "setting":
            return self.send(sql, limit, config)
        refuse_effects(parts[0].calls, self._volatile_functions)
        self._connection.execute("begin read only")
        try:
            return self.send(sql, limit, config)
        finally:
            self.in_transaction = False
            if not self.is_broken:
                self._connection.execute("rollback")

    @cached_property
    def _volatile_functions(self) -> list[Row]:
        from sqlmill.engines.postgres.effects import VOLATILE

        return self._connection.execute(VOLATILE).fetchall()

    def translate(self, error: Exception, sql: str) -> DriverError:
        return _translate(error) if isinstance(error, psycopg.Error) else super().translate(error, sql)

    def clear_queue(self) -> None:
        self.in_transaction &= not self.queued.startswith("begin")
        self.queued = ""

    def syntax_error(self, sql: str) -> DatabaseError | None:
        # The server parses the whole text and then refuses a second statement, so nothing is bound or locked.
        first = "select 1;"
        error = psycopg.errors.error_from_result(self._connection.pgconn.prepare(b"", (first + sql).encode()))
        return _translate(error, len(first)) if error.sqlstate == "42601" and error.diag.statement_position else None

    def interrupt(self) -> None:
        self._connection.cancel_safe(timeout=5)

    def close(self) -> None:
        self._connection.close()

    @property
    def is_broken(self) -> bool:
        return self._connection.closed
