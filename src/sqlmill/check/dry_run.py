"""The database as macros would find it in a run, with nothing built and nothing written.

A parent's columns are those worked out from its SQL, not those that it had when it was last built.
What only a run could tell marks the SQL that is being rendered as provisional.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from msgspec.structs import replace
from sqlglot import exp

from sqlmill.check.inputs import Inputs
from sqlmill.context.run_context import RunContext
from sqlmill.engines.catalog import Catalog, CatalogTable
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.engines.database import Database
from sqlmill.engines.driver import Driver, Response
from sqlmill.engines.engine import Key
from sqlmill.engines.executor import Executor, Send
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Code, Json, Seed, Source
from sqlmill.sql.analysis.parsing import parse
from sqlmill.sql.analysis.project import Analyzer, names_same
from sqlmill.sql.analysis.values import NodeAnalysis


@dataclass(slots=True)
class Uncertainty:
    """About one node's SQL. Each reason reads on from "its Jinja"."""

    unknown: str | None = None  # the SQL cannot be had
    provisional: str | None = None  # the SQL is that of this moment, and a run's may differ
    has_table: bool | None = None  # what it was told, if it asked whether its own table exists
    read_rows: bool = False
    lacks_table: bool = False  # it found a table missing, so it may have rendered a stopgap


class DryRunDatabase(Database):
    def __init__(
        self,
        context: RunContext,
        inputs: Inputs,
        analyzer: Analyzer,
        stored: Mapping[str, CatalogTable],
        connected: bool,
    ) -> None:
        super().__init__(context.engine, context.reporter, lambda relation: False, read_only=True)
        self._context, self._inputs, self._analyzer, self._stored = context, inputs, analyzer, stored
        self._real = context.database if connected else None
        self._connection = _DryRunConnection(self)
        self._sources: dict[Key, str] = {
            self.key(context.relation_of(node)): unique_id
            for unique_id in analyzer.results
            if isinstance(node := context.manifest.nodes[unique_id], Source)
        }
        self._untyped = _untyped_column(
            self.engine.column, lambda: self.note_provisional("reads the type of an unbuilt column")
        )
        self._node: Code | None = None
        self._has_table: bool | None = None
        self._uncertainty = Uncertainty()

    def start(self, node: Code, has_table: bool | None = None) -> Uncertainty:
        """With `has_table`, the node's own table exists or is missing, whatever the database says."""
        self._node, self._uncertainty, self._has_table = node, Uncertainty(), has_table
        return self._uncertainty

    def note_provisional(self, reason: str) -> None:
        self._uncertainty.provisional = self._uncertainty.provisional or reason

    def give_up(self, reason: str) -> NoReturn:
        self._uncertainty.unknown = reason
        raise SqlmillError(f"The Jinja {reason}.")

    def connection(self) -> Connection:
        return self._connection

    def _reader(self) -> Connection:
        if self._real is None:
            self.give_up("needs the database")
        connection = self._real.connection()
        connection.node, connection.comment = self._connection.node, self._connection.comment
        return connection

    def _built_by_now(self, relation: Relation) -> NodeAnalysis | None:
        """What is known of the relation, if a run would have built it before the present node."""
        builder = self._inputs.builders.get(self.key(relation))
        if isinstance(builder, Seed) and builder.unique_id not in self._analyzer.results:
            return self._analyzer.results.get(self._sources.get(self.key(relation), ""))
        return self._analyzer.results.get(builder.unique_id) if builder else None

    def _is_this(self, relation: Relation) -> bool:
        builder = self._inputs.builders.get(self.key(relation))
        return (builder and builder.unique_id) == (self._node and self._node.unique_id)

    def find(self, relation: Relation) -> Relation | None:
        found = self._real.find(relation) if self._real else None
        if self._is_this(relation):
            if self._has_table is not None:
                found = relation.replace(type="table") if self._has_table else None
            self._uncertainty.has_table = found is not None and found.is_table
            return found
        if found:
            return found
        if self._built_by_now(relation):
            is_view = self._inputs.builders[self.key(relation)].materialized == "view"
            return relation.replace(type="view" if is_view else "table")
        self._uncertainty.lacks_table = True
        self.note_provisional("looks for a table that is not in the database")
        return None

    def relations(self, schema: Relation) -> list[Relation]:
        self.note_provisional("lists the tables of a schema")
        return self._real.relations(schema) if self._real else []

    def columns(self, relation: Relation) -> list[Column]:
        stored = self._reader().catalog.columns(relation) if self._real else []
        if self._is_this(relation) and not self._has_table:
            if self._has_table is False:
                return []
            if not self._real:
                self.note_provisional("lists the columns of its own table")
            return stored
        known = self._built_by_now(relation)
        if known and known.complete:
            by_name = {column.name: column for column in stored}
            return [by_name.get(each.name) or self._untyped(each.name, "text") for each in known.columns]
        if not stored:
            self.give_up("lists the columns of a table that is not in the database")
        if self.key(relation) in self._inputs.builders:
            self.note_provisional("lists the columns of a table that a run may change")
        return stored

    def read(self, sql: str, ask: Callable[[Connection], Any], gives_rows: bool) -> Any:
        """Only a single query goes out. The connection is read-only too, for functions that write."""
        tree = parse(sql, self._analyzer.rules).tree
        if not isinstance(tree, exp.Query | exp.Values) or tree.find(exp.DML, exp.Into, exp.Lock):
            self.give_up("sends a statement that may write")
        if not self._reads_only_sources(tree):
            if self._real and any(map(self._is_unbuilt, self._node.parents if self._node else ())):
                self.give_up("queries a table that is not built")
            self.note_provisional("queries tables that a run may change")
        self._uncertainty.read_rows |= gives_rows
        try:
            return ask(self._reader())
        except DatabaseError as error:
            self.give_up(f"sends a query that fails now ({error.message.splitlines()[0]})")

    def _is_unbuilt(self, unique_id: str) -> bool:
        node = self._context.manifest.nodes[unique_id]
        is_table = node.resource_type in ("model", "seed", "snapshot") and getattr(node, "relation_name", None)
        return bool(is_table) and unique_id not in self._stored

    def _reads_only_sources(self, tree: exp.Expr) -> bool:
        """A run changes no source, so it would get the same answer."""
        rules, names = self._analyzer.rules, self._analyzer.names
        sources = [names[found] for key, found in self._sources.items() if key not in self._inputs.builders]
        ctes = {(rules.key_of(cte.args["alias"].this),) for cte in tree.find_all(exp.CTE)}
        read = {tuple(map(rules.key_of, table.parts)) for table in tree.find_all(exp.Table)} - ctes
        return all(any(names_same(name, source) for source in sources) for name in read)


class _DryRunCatalog(Catalog):
    def __init__(self, executor: Executor, database: DryRunDatabase) -> None:
        super().__init__(executor)
        self._database = database

    def describe(self, sql: str) -> list[Column]:
        return list(self._database.read(sql, lambda real: real.catalog.describe(sql), gives_rows=False))

    def columns(self, relation: Relation) -> list[Column]:
        return self._database.columns(relation)

    def list_relations(self, schema: Relation) -> dict[str, str]:
        return {str(each.identifier): str(each.type) for each in self._database.relations(schema)}

    def tables(self, database: str | None, schemas: Sequence[str]) -> NoReturn:
        self._database.give_up("reads the catalog")


class _NoDriver(Driver):
    def open(self) -> None: ...

    def send(self, sql: str, limit: int | None, config: Json) -> NoReturn:
        raise NotImplementedError("A dry run's statements go through the real connection.")

    def interrupt(self) -> None: ...


class _DryRunConnection(Connection):
    """All that a connection does by itself ends in `execute`."""

    driver_class = _NoDriver

    def __init__(self, database: DryRunDatabase) -> None:
        super().__init__(database.engine, database.context)
        self._database, self.catalog = database, _DryRunCatalog(self, database)
        self.capabilities = replace(self.capabilities, has_transactions=False)

    def execute(self, sql: str, limit: int | None = None, send: Send | None = None) -> Response:
        response: Response = self._database.read(sql, lambda real: real.execute(sql, limit), gives_rows=True)
        return response

    def load_csv(self, *arguments: object, **named: object) -> NoReturn:
        self._database.give_up("sends a statement that may write")


def _untyped_column(kind: type[Column], on_type_read: Callable[[], None]) -> type[Column]:
    """Most macros want only a column's name, and so need no type from a database."""

    def read(column: Column, name: str) -> Any:
        if name in ("dtype", "sql_type"):
            on_type_read()
        return object.__getattribute__(column, name)

    return type(kind.__name__, (kind,), {"__getattribute__": read})
