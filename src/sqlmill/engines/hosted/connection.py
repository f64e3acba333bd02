"""sqlmill's own dealings with the database, by way of an adapter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from sqlmill.engines.checks import Checks
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection, Create, Progress
from sqlmill.engines.ddl import Ddl
from sqlmill.engines.driver import Response
from sqlmill.engines.executor import ConnectionContext
from sqlmill.engines.hosted import HostedEngine
from sqlmill.engines.hosted.adapter import new_adapter
from sqlmill.engines.hosted.cache import Cache
from sqlmill.engines.hosted.catalog import HostedCatalog
from sqlmill.engines.hosted.driver import HostedDriver
from sqlmill.engines.hosted.errors import calling_adapter
from sqlmill.engines.hosted.events import listen
from sqlmill.engines.hosted.nodes import NodeView
from sqlmill.engines.hosted.plugin import COMMENT
from sqlmill.engines.hosted.project import MacroCaller
from sqlmill.engines.hosted.views import DependentViews
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import BACKUP, SCRATCH
from sqlmill.errors import DatabaseError, DataError, SqlmillError
from sqlmill.events import Note
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed


class _MacroDdl(Ddl):
    """Statements as the adapter's macros write them."""

    def __init__(self, connection: HostedConnection) -> None:
        super().__init__(connection.engine.dialect, connection.node)
        self._macro = connection.macro

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        """sqlmill's own temporary tables are ordinary ones, with names of their own."""
        return str(self._macro("get_create_table_as_sql", temporary=False, relation=relation, sql=sql))

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return str(self._macro("get_create_view_as_sql", relation=relation, sql=sql))


class HostedConnection(Connection):
    engine: HostedEngine
    driver: HostedDriver
    driver_class, catalog_class = HostedDriver, HostedCatalog

    def __init__(self, engine: HostedEngine, context: ConnectionContext) -> None:
        super().__init__(engine, context)
        self.before_sending: Callable[[str], None] | None = None  # a guard, which may raise
        self.checks: Checks | None = resolve_name(engine.checks_class)(self) if engine.checks_class else None
        self.has_savepoint = self._is_requesting = False
        listen(self._hear)
        with calling_adapter():
            adapter = new_adapter(engine.plugin.adapter_class, engine.plugin.config(engine.project.settings), self)
            adapter.cache = self.cache = Cache(engine, context)
            adapter.connections.set_query_header({COMMENT: lambda: "".join(self.comment).strip()[2:-2].strip()})
        self.driver.adapter = adapter

    def _hear(self, level: str, name: str, text: Callable[[], str]) -> None:
        if level != "warn":
            self.reporter.emit(Note("info" if level == "info" else "debug", text(), name, self.node))
        elif (warning := text().removeprefix("[WARNING]: ")) not in self.engine.plugin.warnings:
            self.engine.plugin.warnings.add(warning)
            self.reporter.warn(name, warning, self.node)

    @property
    def adapter(self) -> Any:
        """The adapter, ready to work for the present node."""
        listen(self._hear)
        self.driver.work_for(self.node)
        return self.driver.adapter

    def ask(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Call a method of the adapter."""
        lend = self.engine.for_templates
        return self.engine.plugin.call(
            self.adapter, method, *map(lend, args), **{k: lend(v) for k, v in kwargs.items()}
        )

    def request(self, method: str, /, *args: object) -> Any:
        """As `ask`, for sqlmill itself. A transaction that the adapter begins for this ends with the answer."""
        was_open, was_requesting, self._is_requesting = self.driver.in_transaction, self._is_requesting, True
        try:
            answer = self.ask(method, *args)
        finally:
            self._is_requesting = was_requesting
        if not was_open:
            self.driver.end_request()
        return answer

    @property
    def trusts_functions(self) -> bool:
        """An adapter reads the catalog with its database's own functions."""
        return self._is_requesting

    def find(self, database: str | None, schema: str | None, identifier: str | None) -> object:
        """`adapter.get_relation`, without a search of the whole schema."""
        if not (schema and identifier):
            return None
        wanted = self.cache.schema(database, schema).replace(identifier=str(identifier))
        return self.engine.for_templates(self.context.find(wanted))

    @cached_property
    def call_macro(self) -> MacroCaller:
        return self.engine.project.macros_on(self)

    def macro(self, name: str, **arguments: object) -> object:
        return self.call_macro(name, None, {}, arguments)

    def pass_on(self, sql: str, send: Callable[[str], Any], held_back: Callable[[], object]) -> object:
        if self.driver.is_sending:  # one of the adapter's ways to send calls another
            return send(sql)
        if self.before_sending:
            self.before_sending(str(sql))
        answers: list[Any] = []

        def by_adapter(text: str) -> Response:
            answers.append(self.driver.send_by(send, text))
            return Response(str(answers[-1][0]) if hasattr(answers[-1][0], "_message") else "OK")

        def deliver(text: str) -> Response:
            return self._execute(text, None, by_adapter)

        if gate := self.context.gate:
            gate(self, str(sql), False, deliver)
        else:
            deliver(str(sql))
        return answers[-1] if answers else held_back()

    def before_begin(self) -> None:
        self.driver.before_begin()

    def _commented(self, sql: str) -> tuple[str, int]:
        """The adapter knows where its database takes a comment."""
        _ = self.adapter
        return sql, 0

    def preview(self, sql: str, limit: int | None) -> Response:
        """The adapter adds its limit to the query's text, which a query with one of its own would not take."""
        if limit is not None and not re.search(r"\b(limit|top|offset|fetch)\b", sql, re.I):
            sql = str(self.macro("get_limit_subquery_sql", sql=sql, limit=limit))
        return self.execute(sql, limit)

    def attempt(self, sql: str) -> Response | None:
        """An adapter rolls back after any failure. Inside a transaction, only a savepoint can keep it from that."""
        if not self.driver.in_transaction:
            if (response := super().attempt(sql)) is None:
                self.driver.forget_failure()
            return response
        if self.checks is None:
            return self.execute(sql)
        self.execute("savepoint sqlmill")
        self.has_savepoint = True
        try:
            response = super().attempt(sql)
        finally:
            self.has_savepoint = False
        self.execute("release savepoint sqlmill" if response else "rollback to savepoint sqlmill")
        return response

    def begin(self) -> None:
        if self.capabilities.has_transactions and not self.driver.in_transaction:
            self.engine.plugin.call(self.adapter.connections, "begin")

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        """Only a table that keeps history has one. Two rebuilds at once can fail, and can do no harm."""
        if not (self.checks and self.node and self.node.keeps_history):
            if known is None and self.node and self.node.keeps_history:
                self._refuse_to_drop_only_copy(relation)
            yield known
            return
        with self.checks.lock(relation):
            kind = self.catalog.kind_of(relation)
            yield relation.replace(type=kind) if kind else None

    def _refuse_to_drop_only_copy(self, table: Relation) -> None:
        """A run that was killed between two renames has left the rows under the name that the next one clears."""
        if backup := self.context.find(table.replace(identifier=f"{table.identifier}{BACKUP}")):
            raise DataError(
                f"{table.render()} is missing, and {backup.render()} may hold its rows, which the adapter would drop. "
                f"Rename that to {table.identifier} to keep them, or drop it to start afresh."
            )

    def schemas_written(self) -> list[str]:
        return self.checks.schemas_written() if self.checks else []

    def commit(self) -> None:
        if self.driver.in_transaction:
            self.ask("commit_if_has_connection")

    def rollback(self) -> None:
        if self.driver.in_transaction:
            self.driver.adapter.connections.rollback_if_open()

    def end_work(self, succeeded: bool) -> None:
        self.driver.end_work(succeeded)
        self.node = None
        listen(None)

    def close(self) -> None:
        listen(self._hear)
        super().close()
        listen(None)

    @property
    def ddl(self) -> Ddl:
        return _MacroDdl(self)

    def dependent_views(self, is_built_later: Callable[[Relation], bool] = lambda view: False) -> DependentViews:
        links = self.cache.links
        with links.lock:
            if not links.are_known:
                places = [NodeView(each.node, **each.path._asdict()) for each in self.engine.project.schemas()]
                self.request("set_relations_cache", places, False, set())  # it lists no schema, and only adds links
                links.are_known = True
        return DependentViews(self, self.checks, links, is_built_later)

    def create_schema(self, schema: Relation) -> None:
        self.request("create_schema", schema.without_identifier())

    def drop_schema(self, schema: Relation) -> None:
        self.request("drop_schema", schema.without_identifier())

    def drop(self, relation: Relation) -> None:
        self.request("drop_relation", relation if relation.type else relation.replace(type="table"))

    drop_cascading = drop

    def rename(self, relation: Relation, new: Relation) -> None:
        self.request("rename_relation", relation, new)

    def truncate(self, relation: Relation) -> None:
        self.request("truncate_relation", relation)

    def temporary(self, relation: Relation, suffix: str = SCRATCH) -> Relation:
        return self.staging_relation(relation, suffix).replace(type="table")

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        if old is not None and old.is_view and new.is_view and not self.checks:  # not every database renames a view
            with self.dependent_views() as views:
                views.before_drop(old)
                self.drop(old)
                create(new)
                self.commit()
        else:
            super().replace(old, new, create)

    def swap(self, old: Relation, built: Relation, new: Relation) -> None:
        backup, replacement = self.staging_relation(old, BACKUP), self.checks and self.checks.replacing(old)
        with self.dependent_views() as views:
            views.before_rename(old)
            self.rename(old, backup)
            self.rename(built, new)
            views.after_rename(backup, new)
            if replacement:
                replacement.in_place(new)
                replacement.finish(new)
            self.drop(backup)

    def kept(self, relation: Relation) -> Relation | None:
        backup = relation.replace(identifier=f"{relation.identifier}{BACKUP}")
        return backup.replace(type=kind) if (kind := self.catalog.kind_of(backup)) else None

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        try:
            sql = str(self.macro("alter_relation_comment", relation=relation, relation_comment=comment)).strip()
        except SqlmillError as error:
            if isinstance(error, DatabaseError):
                raise
            self.warn(
                f"The adapter cannot put this comment on {relation.render()}, so later runs will not know: {comment}"
            )
            return
        if sql:  # some macros send it themselves
            self.execute(sql, 0)

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        raise DatabaseError("Only the adapter's own materialization loads a seed.")
