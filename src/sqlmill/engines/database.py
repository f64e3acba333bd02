"""A run's view of its database: a connection for each thread, and what each schema holds."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sqlmill.engines.engine import Engine, Key
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import BACKUP, token_in
from sqlmill.errors import DatabaseError
from sqlmill.events import Reporter
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:  # `parse` and `ls` make a Database, and never connect
    from sqlmill.engines.connection import Connection
    from sqlmill.engines.executor import ConnectionContext, Gate


class Database:
    def __init__(
        self,
        engine: Engine,
        reporter: Reporter,
        is_built_by_project: Callable[[Relation], bool],
        gate: Gate | None = None,
        read_only: bool = False,
        check: Callable[[str], None] | None = None,
    ) -> None:
        """`check` raises if the SQL must not be sent. Under `read_only`, only what is shown to be a read is sent."""
        self.engine, self.key, self._check = engine, engine.key, check
        self._reporter, self._is_built, self._gate, self.read_only = reporter, is_built_by_project, gate, read_only
        self._connections: dict[int, Connection] = {}
        self._schemas: dict[Key, dict[str, Relation] | None] = {}
        self._comments: dict[Key, str] = {}
        self._locks: dict[Key, threading.RLock] = {}
        self.cancelled = False

    @cached_property
    def context(self) -> ConnectionContext:
        from sqlmill.engines.executor import ConnectionContext

        return ConnectionContext(
            reporter=self._reporter,
            read_only=self.read_only,
            gate=self._gate,
            check=self._check or (lambda sql: None),
            is_built_by_project=self._is_built,
            on_dropped=self.dropped,
            on_added=self.added,
            find=self.find,
            forget=self.forget,
            cached_relations=self.relations,
        )

    def connection(self) -> Connection:
        """This thread's connection, opened at its first use."""
        connection = self._connections.get(threading.get_ident())
        if connection is None:
            if self.cancelled:
                raise DatabaseError("The run was cancelled.")
            connection = self._connections[threading.get_ident()] = self._connect(self.context)
            connection.driver.cancelled = self.cancelled  # it may have come while the connection was opened
        return connection

    def private_connection(self) -> Connection:
        """A new connection that has no gate and reports nothing. The caller must close it."""
        return self._connect(replace(self.context, gate=None, reporter=Reporter()))

    def _connect(self, context: ConnectionContext) -> Connection:
        from pkgutil import resolve_name

        try:
            with self.engine.needing_driver():
                kind: type[Connection] = resolve_name(self.engine.connection_class)
                return kind(self.engine, context)
        except DatabaseError as error:  # the profile is at fault, not the node that first needed the database
            raise error.at(self.engine.target.path, self.engine.target.line) from None

    @property
    def is_in_use(self) -> bool:
        return bool(self._connections)

    def finish_work(self, succeeded: bool) -> None:
        """End the transaction that this thread left open, if any."""
        connection = self._connections.get(threading.get_ident())
        if connection is None:
            return
        if succeeded:
            connection.commit()
        else:
            connection.rollback()
        connection.end_work(succeeded)
        if not succeeded and connection.driver.is_broken:
            self._connections.pop(threading.get_ident()).close()

    def take_jobs(self) -> list[Json]:
        """The jobs that this thread has run since it last asked."""
        if (connection := self._connections.get(threading.get_ident())) is None:
            return []
        jobs, connection.driver.jobs = connection.driver.jobs, []
        return jobs

    def cancel(self) -> None:
        """Stop what other threads are running, and refuse their further statements."""
        self.cancelled = True
        for thread, connection in list(self._connections.items()):
            if thread != threading.get_ident():
                connection.driver.cancelled = True
                with suppress(*connection.driver.errors):
                    connection.driver.interrupt()

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()
        self.engine.close()
        self.engine.run.close()

    def _lock(self, schema: Key) -> threading.RLock:
        """Each schema has its own, so that threads list different schemas side by side."""
        return self._locks.setdefault(schema, threading.RLock())

    def _listed(self, relation: Relation) -> dict[str, Relation] | None:
        schema = relation.replace(identifier=None, limit=None, row_filter=None)
        key = self.key(schema)
        with self._lock(key):
            if key not in self._schemas:
                self._schemas[key] = self._list(schema)
            return self._schemas[key]

    def _list(self, schema: Relation) -> dict[str, Relation] | None:
        connection = self.connection()
        found = connection.catalog.list_relations(schema)
        if found is None:
            return None
        named = schema.quote(identifier=True).include(identifier=True)
        return {
            self.engine.fold(name, True): connection.catalog.detailed(named.replace(identifier=name, type=kind))
            for name, kind in found.items()
        }

    def list_ahead(self, schemas: Sequence[Relation]) -> None:
        """List schemas side by side, where that is quicker than listing each when it is first asked about."""
        if len(schemas) < 2 or not self.engine.capabilities.lists_in_parallel:
            return
        from concurrent.futures import ThreadPoolExecutor

        comment = self.connection().comment

        def list_one(schema: Relation) -> None:
            self.connection().comment = comment
            try:
                self._listed(schema)
            finally:
                self._connections.pop(threading.get_ident()).close()

        with ThreadPoolExecutor(self.engine.target.threads) as pool:
            list(pool.map(list_one, schemas))

    def relations(self, schema: Relation) -> list[Relation]:
        return list((self._listed(schema) or {}).values())

    def find(self, relation: Relation) -> Relation | None:
        """The relation of that name, with its type. Each schema is listed once a run."""
        if relation.schema is None:
            return None
        return (self._listed(relation) or {}).get(self.key(relation)[2])

    def comment(self, relation: Relation) -> str:
        """A relation's comment, as it was when this run first read it."""
        key = self.key(relation)
        if key not in self._comments and (existing := self.find(relation)):
            for name, comment in self.connection().catalog.comments(existing).items():
                self._comments.setdefault((*key[:2], self.engine.fold(name, True)), comment or "")
        return self._comments.get(key, "")

    def has_schema(self, relation: Relation) -> bool:
        return self._listed(relation) is not None

    def clear_leftovers(self, schema: Relation) -> None:
        """Drop the working relations of runs that were killed."""
        connection, pending = self.connection(), []
        for relation in self.relations(schema):
            name = relation.identifier or ""
            # With no transaction around its renames, a custom materialization's backup may be the only copy.
            is_needed = BACKUP in name.lower() and not connection.capabilities.has_transactions
            if (token := token_in(name)) is None or is_needed or self._is_built(relation):
                continue
            if self.engine.run.has_ended(token, connection.try_lock):
                pending.append(relation)
        while dropped := [relation for relation in pending if connection.attempt(connection.ddl.drop(relation))]:
            for relation in dropped:  # in rounds, since one may be a view of another
                pending.remove(relation)
                self.dropped(relation)
                connection.reporter.info(f"Dropped {relation.schema}.{relation.name}, which a stopped run had left.")

    def schema_created(self, relation: Relation) -> None:
        self._schemas[self.key(relation.without_identifier())] = {}

    def added(self, relation: Relation) -> None:
        key = self.key(relation.without_identifier())
        with self._lock(key):
            if (listed := self._schemas.get(key)) is not None:
                listed[self.key(relation)[2]] = relation
            else:
                self._schemas.pop(key, None)

    def dropped(self, relation: Relation) -> None:
        (self._schemas.get(self.key(relation.without_identifier())) or {}).pop(self.key(relation)[2], None)

    def forget(self, schema: Relation | None = None) -> None:
        """List a schema, or every schema, afresh when it is next asked about."""
        for key in [self.key(schema.without_identifier())] if schema else [*self._locks, *self._schemas]:
            with self._lock(key):
                self._schemas.pop(key, None)
