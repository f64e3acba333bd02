"""One connection: the single way out for statements, and the operations built on it.

The defaults are standard SQL on an engine with transactional DDL. An engine overrides what differs.
"""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import SCRATCH
from sqlmill.engines.writer import Writer
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.events import Note, Reporter, Statement
from sqlmill.graph.nodes import Json, Node
from sqlmill.sql.scripts import split_statements

if TYPE_CHECKING:
    from datetime import datetime

    from sqlmill.seeds import Seed, SeedColumn

Grants = dict[str, list[str]]  # privilege -> grantees


class Response(Struct):
    message: str = "OK"
    rows_affected: int | None = None
    columns: list[str] = []
    rows: list[tuple[Any, ...]] = []


# Decides what becomes of SQL. It is told whether the engine's own code sends it, and how to send a text on.
Gate = Callable[["Connection", str, bool, Callable[[str], Response]], Response]


class CatalogTable(Struct):
    database: str | None
    schema: str
    name: str
    type: str  # as information_schema says it: BASE TABLE, VIEW, MATERIALIZED VIEW
    comment: str | None = None
    owner: str | None = None
    row_count: int | None = None  # an estimate, from the engine's statistics
    columns: list[tuple[str, str, str | None]] = []  # name, type, comment
    byte_count: int | None = None
    is_part: bool = False  # of something else: a partition, or an extension's table


class Connection(ABC):
    has_transactions = True
    changes_rows_atomically = True  # whether `Writer.together` makes one change of a DELETE and an INSERT
    takes_scripts = True  # whether `send` can be given several statements at once
    renames_with_indexes = False

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.text = engine.dialect.text
        self.reporter = Reporter()
        self.node: Node | None = None
        self.comment: tuple[str, str] = ("", "")  # what goes before and after each statement
        self.in_transaction = False
        self.cancelled = False
        self.gate: Gate | None = None
        # Whether a relation is built by the project, and so can be rebuilt if it has to be dropped.
        self.is_projects: Callable[[Relation], bool] = lambda relation: False
        self.check: Callable[[str], None] = lambda sql: None  # raises if the SQL must not be sent
        self.on_dropped: Callable[[Relation], None] = lambda relation: None
        self.listed: Callable[[Relation], list[Relation]] = lambda schema: []  # as this run last saw the schema

    @property
    def config(self) -> Json:
        """That of the node which the statements are for."""
        return self.node.config if self.node else {}

    @property
    def copies_grants(self) -> bool:
        """Whether a relation that replaces another may hold privileges of the old one that `grants` must revoke."""
        return True

    def warn(self, text: str) -> None:
        """Of something that is done already, so --warn-error cannot stop it."""
        self.reporter.emit(Note("warn", text, node=self.node))

    def warn_of_dropped(self, relation: Relation, additions: Sequence[str]) -> None:
        if additions:
            self.warn(
                f"These were dropped with the old {relation.schema}.{relation.identifier}. To have them after each "
                "build, put them in 'indexes', a contract or a post-hook." + "".join(f"\n  {a}" for a in additions)
            )

    def writer(self, table: Sql) -> Writer:
        """How to change a table's rows."""
        return Writer(self)

    @abstractmethod
    def send(self, sql: str, limit: int | None) -> Response:
        """Hand SQL to the driver, and fetch up to `limit` rows (None: all). Raises DatabaseError."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. It is called from another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        """The type of each relation in a schema, by name; None if there is no such schema."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[Column]:
        """Empty if there is no such relation."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns of a query, without running it."""

    @abstractmethod
    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        """Bulk-load a seed into an empty table that has its columns, in its order."""

    @abstractmethod
    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]: ...

    def execute(self, sql: str, limit: int | None = None, send: Callable[[str], Response] | None = None) -> Response:
        """Run SQL. A script gives its last statement's rows, and the last count of rows that any changed."""
        if self.gate:
            return self.gate(self, sql, send is not None, lambda text: self._execute(text, limit, send))
        return self._execute(sql, limit, send)

    def _execute(self, sql: str, limit: int | None, send: Callable[[str], Response] | None) -> Response:
        self.check(sql)
        if self.takes_scripts or send:
            return self._dispatch(sql, limit, send)
        response = Response()
        for start, statement in split_statements(sql, self.engine.name):
            try:
                earlier, response = response, self._dispatch(statement, limit, None)
            except DatabaseError as error:
                error.sql, error.offset = sql, None if error.offset is None else error.offset + start
                raise
            if response.rows_affected is None and earlier.rows_affected is not None:
                response.message, response.rows_affected = earlier.message, earlier.rows_affected
        return response

    def _dispatch(self, sql: str, limit: int | None, send: Callable[[str], Response] | None) -> Response:
        """Every statement leaves here, to be commented, timed and logged."""
        if self.cancelled:
            raise DatabaseError("The run was cancelled.")
        before, after = self.comment
        text = before + (sql.rstrip().removesuffix(";") + after if after else sql)
        started, outcome = time.perf_counter(), "failed"
        try:
            response = send(text) if send else self.send(text, limit)
            outcome = response.message
            return response
        except DatabaseError as error:
            error.message = self.reporter.mask(error.message)
            error.sql, error.offset = sql, None if error.offset is None else error.offset - len(before)
            raise
        finally:
            self.reporter.emit(Statement(text, self.node, time.perf_counter() - started, outcome))

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.execute(sql).rows

    def preview(self, sql: str, limit: int | None) -> Response:
        """A query's first rows, in its own order, whether or not it has a limit of its own."""
        return self.execute(sql if limit is None else f"select * from (\n{sql}\n) as previewed limit {limit}")

    def attempt(self, sql: str) -> Response | None:
        """Run SQL that may fail without harm to the transaction. None if it failed."""
        try:
            return self.execute(sql)
        except DatabaseError:
            if self.cancelled:
                raise
            return None

    def syntax_error(self, sql: str) -> DatabaseError | None:
        """What the engine's own parser says against a query, which is not run. None: nothing, or no way to ask."""
        return None

    def begin(self) -> None:
        if self.has_transactions and not self.in_transaction:
            self.execute("begin")
            self.in_transaction = True

    def commit(self) -> None:
        if self.in_transaction:
            self.execute("commit")
            self.in_transaction = False

    def rollback(self) -> None:
        if self.in_transaction:
            self.in_transaction = False
            with suppress(DatabaseError):  # a lost connection has rolled back already
                self.execute_cleanup("rollback")

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """For steps between which rows would be lost, where the profile has turned transactions off."""
        yield

    def execute_cleanup(self, sql: str) -> None:
        """Run a statement that must go out even after a cancellation."""
        with self.cleaning_up():
            self.execute(sql)

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        was_cancelled, self.cancelled = self.cancelled, False
        try:
            yield
        finally:
            self.cancelled |= was_cancelled

    @property
    def is_broken(self) -> bool:
        return False

    @contextmanager
    def lock(self, relation: Relation, known: Relation | None) -> Iterator[Relation | None]:
        """Keep other runs from writing a relation. Yields what is there now; `known` is what was listed."""
        yield known

    def stop_writers(self, table: Relation) -> None:  # noqa: B027
        """Make all others wait to write a table until this transaction ends, if it could otherwise see their rows."""

    def claim(self, name: str) -> bool | None:
        """Take a lock for as long as this connection lasts, without waiting. None: the engine has no locks."""
        return None

    def schemas_written(self) -> list[str]:
        """Those whose lasting tables the open transaction has written, where a query's function can write."""
        return []

    def reach(self, other: Engine) -> None:
        """Make another target's relations readable from here."""
        if other.name != self.engine.name or other.place() != self.engine.place():
            own = self.engine.target.name
            raise SqlmillError(f"The target '{other.target.name}' is in a database that '{own}' cannot read.")

    def kind_of(self, relation: Relation) -> str | None:
        """The type of the relation as it is at this moment, if it exists."""
        fold = self.engine.fold
        listed = {fold(name, True): kind for name, kind in (self.list_relations(relation) or {}).items()}
        return listed.get(fold(relation.identifier or "", relation.quote_policy.identifier))

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        """When the engine's own records say that a table last changed, and the time now."""
        raise SqlmillError("Freshness needs 'loaded_at_field' or 'loaded_at_query' on this source.")

    def list_schemas(self, database: str | None) -> list[str]:
        where = f" where catalog_name = {self.text(database)}" if database else ""
        return [name for (name,) in self.query(f"select schema_name from information_schema.schemata{where}")]

    def create_schema(self, schema: Relation) -> None:
        self.execute(f"create schema if not exists {schema.without_identifier()}")

    def drop_schema(self, schema: Relation) -> None:
        self.execute(f"drop schema if exists {schema.without_identifier()} cascade")

    def drop_sql(self, relation: Relation, cascade: bool = False) -> str:
        kind = (relation.type or "table").replace("_", " ")
        return f"drop {kind} if exists {relation.render()}{' cascade' if cascade else ''}"

    def drop(self, relation: Relation) -> None:
        self.execute(self.drop_sql(relation))

    def rename_sql(self, relation: Relation, new: Relation) -> str:
        kind = (relation.type or "table").replace("_", " ")
        return f"alter {kind} {relation.render()} rename to {new.include(False, False).render()}"

    def rename(self, relation: Relation, new: Relation) -> None:
        self.execute(self.rename_sql(relation, new))

    def release(self, relation: Relation) -> None:
        """Drop a relation for a macro. As in dbt, the views that depend on it go with it."""
        self.execute(self.drop_sql(relation, cascade=True))

    def truncate(self, relation: Relation) -> None:
        self.execute(f"delete from {relation.render()}")

    def show_run_alive(self) -> None:
        """Keep other runs from clearing away this one's working relations."""
        self.engine.run.hold()

    def aside(self, relation: Relation, suffix: str = SCRATCH) -> Relation:
        """A name for a working relation, which collides with nothing, however long the relation's own is."""
        if not self.in_transaction:  # others may come to see it
            self.show_run_alive()
        return self._suffixed(relation, suffix)

    def _suffixed(self, relation: Relation, suffix: str) -> Relation:
        suffix = f"{suffix}_{self.engine.run.digits()}"
        room = relation.max_name_length - len(suffix.encode())
        stem = (relation.identifier or "").encode()[:room].decode(errors="ignore")
        return relation.replace(identifier=stem + suffix, limit=None, row_filter=None)

    def temporary(self, relation: Relation, suffix: str = SCRATCH) -> Relation:
        """A name for a table that only this connection needs."""
        return self._suffixed(relation, suffix).replace(database=None, schema=None, type="table")

    @contextmanager
    def discarding(self, temporary: Relation) -> Iterator[None]:
        """Drop a temporary table after the block. After a failure, the rollback does."""
        yield
        self.drop(temporary)

    def create_table_sql(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        return f"{self.create_table_head(relation, config, temporary)} as (\n{sql}\n);"

    def create_table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        if temporary:
            return f"create temporary table {relation.include(False, False).render()}"
        return f"create table {relation.render()}"

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        """A table with a contract. `definition` lists its columns and constraints, and `sql` gives `names`."""
        head = self.create_table_head(relation, config)
        return f"{head} {definition};\ninsert into {relation.render()} ({names}) (\n{sql}\n);"

    def seed_type(self, seed: Seed, column: SeedColumn) -> str:
        """The type of a column that the user gave none."""
        return self.engine.dialect.seed_type(column.kind, column.precision, column.scale)

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Callable[[float], None]) -> Iterator[str]:
        """Something to select from that holds a seed's values as text, in the columns c0, c1 and so on."""
        table, text = self.temporary(beside), self.engine.dialect.type_string()
        columns = ", ".join(f"c{number} {text}" for number in range(len(seed.columns)))
        self.execute(f"{self.create_table_head(table, {}, temporary=True)} ({columns})")
        with self.discarding(table):
            self.load_csv(table, seed, progress)
            yield table.render()

    def keeps(self, existing: Relation) -> bool:
        """Whether the node's config says to leave a relation that it would replace."""
        return False

    def create_materialized_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create materialized view {relation.render()} as\n{sql}\n;"

    def referenced_name(self, relation: Relation) -> str:
        """How a foreign key names its parent."""
        return relation.render()

    def create_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create view {relation.render()} as (\n{sql}\n);"

    def replace(self, old: Relation | None, new: Relation, create: Callable[[Relation], object]) -> None:
        """Put `new` in the place of `old`, so that readers see one or the other.

        `create` makes the relation under the name that it is given, and may read the old one.
        """
        if old is None:
            create(new)
            return
        built = self.aside(new)
        create(built)
        self.swap(old, built, new)

    def swap(self, old: Relation, built: Relation, new: Relation) -> None:
        """Drop `old`, and give `built` the name `new`."""
        self.execute(f"{self.drop_sql(old)};\n{self.rename_sql(built, new)}")

    def publish(self, old: Relation | None, built: Relation, new: Relation) -> None:
        """As `swap`, for a relation that is finished, and so may have indexes."""
        if old is None:
            self.rename(built, new)
        else:
            self.swap(old, built, new)

    def policies(self, table: Relation) -> list[str]:
        """What may hide a table's rows or values from this connection, and would not protect a copy of it."""
        return []

    def add_column(self, relation: Relation, column: Column) -> None:
        self.execute(f"alter table {relation.render()} add column {column.quoted} {column.sql_type}")

    def drop_column(self, relation: Relation, column: Column) -> None:
        self.execute(f"alter table {relation.render()} drop column {column.quoted}")

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        self.execute(f"alter table {relation.render()} rename column {column.quoted} to {relation.quoted(name)}")

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        change = f"alter column {column.quoted} type {sql_type} using cast({column.quoted} as {sql_type})"
        self.execute(f"alter table {relation.render()} {change}")

    def comments(self, relation: Relation) -> dict[str, str | None]:
        """A relation's comment by its stored name, with those of its schema's others where they cost no more."""
        return {table.name: table.comment for table in self.catalog(relation.database, [relation.schema or ""])}

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        name, kind = relation.render(), (relation.type or "table").replace("_", " ")
        statements = [f"comment on column {name}.{c.quoted} is {self.text(text)}" for c, text in columns.items()]
        if comment is not None:
            statements.append(f"comment on {kind} {name} is {self.text(comment)}")
        if statements:
            self.execute(";\n".join(statements))

    def grants(self, relation: Relation) -> Grants:
        """The privileges that others hold on a relation."""
        raise self.unsupported("grants")

    def withhold_sql(self, beside: Relation, relation: Relation) -> str:
        """Statements that take from a new relation the privileges that it got unasked. `beside` is in its schema."""
        return ""

    def grant_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"grant {privilege} on {relation.render()} to {', '.join(grantees)}"

    def revoke_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"revoke {privilege} on {relation.render()} from {', '.join(grantees)}"

    def grantee(self, name: str) -> str:
        """How a statement writes a name that `grants` gave."""
        return name if name == "public" else self.engine.relation.quoted(name)

    def create_index_sql(self, relation: Relation, index: Json) -> str:
        columns, method = index.get("columns"), index.get("type")
        if not columns or not isinstance(columns, list):
            raise SqlmillError("Each entry of 'indexes' needs 'columns', as a list.")
        head = f"create {'unique ' if index.get('unique') else ''}index {relation.quoted(os.urandom(16).hex())}"
        return f"{head} on {relation.render()}{f' using {method}' if method else ''} ({', '.join(columns)})"

    def indexes_sql(self, relation: Relation) -> str:
        """A query for each index's name, method, unique and column_names."""
        raise self.unsupported("get_show_indexes_sql")

    def view_sql(self, view: Relation) -> str:
        """The stored text of a view."""
        schema, name = (self.text((part or "").lower()) for part in (view.schema, view.identifier))
        found = self.query(
            f"select view_definition from {view.information_schema('views').render()}\n"
            f"where lower(table_schema) = {schema} and lower(table_name) = {name}"
        )
        return "\n".join(text or "" for (text,) in found)

    def detailed(self, listed: Relation) -> Relation:
        """A relation of a schema's listing, with whatever else macros may ask of one."""
        return listed

    def is_defined_as(self, materialized_view: Relation, sql: str) -> bool:
        """Whether refreshing it would run this query. When in doubt it is rebuilt."""
        return False

    def index_changes(self, relation: Relation, indexes: list[Json]) -> list[str]:
        """Statements that make a materialized view's indexes those that are configured."""
        return []

    def create_function_sql(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        """`signature` holds the function's `arguments` and `returns`, which is None for a table."""
        raise self.unsupported("functions")

    def export(self, table: Relation | None, view: Relation, config: Json) -> str:
        """Write a table, if one is given, to an `external` model's file, and return a query that reads the file."""
        raise self.unsupported("external models")

    def python_frame(self, relation: str) -> Any:
        """What `dbt.ref()` gives a Python model."""
        raise self.unsupported("Python models")

    @contextmanager
    def python_result(self, run: Callable[[Any], Any]) -> Iterator[str]:
        """Call a Python model with the engine's session, and yield a query for what it returned."""
        raise self.unsupported("Python models")
        yield

    def unsupported(self, feature: str) -> SqlmillError:
        return SqlmillError(f"{self.engine.name} does not support {feature}.")
