"""Reading what a database holds: its schemas, relations, columns, comments and privileges."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sqlmill.engines.column import Column
from sqlmill.engines.driver import DriverError, Row
from sqlmill.engines.executor import Executor
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from datetime import datetime

Grants = dict[str, list[str]]  # privilege -> grantees


class CatalogTable(Struct):
    database: str | None
    schema: str
    name: str
    type: str  # as information_schema says it: BASE TABLE, VIEW, MATERIALIZED VIEW
    comment: str | None = None
    owner: str | None = None
    row_count: int | None = None  # an estimate, from the engine's statistics
    byte_count: int | None = None
    columns: list[tuple[str, str, str | None]] = []  # name, type, comment
    is_part: bool = False  # of something else: a partition, or an extension's table


def with_columns(tables: Iterable[Row], columns: Iterable[Row]) -> list[CatalogTable]:
    """Join rows of `CatalogTable`'s first fields to rows of schema, table, column, type and comment."""
    by_name = {row[1:3]: CatalogTable(*row) for row in tables}
    for row in columns:
        if table := by_name.get(row[:2]):
            table.columns.append(row[2:])
    return list(by_name.values())


def tables_of(answer: Iterable[Mapping[str, Any]]) -> list[CatalogTable]:
    """From a row for each column, as dbt's `get_catalog` gives them."""
    rows = [{name.lower(): value for name, value in row.items()} for row in answer]
    tables: dict[tuple[str, str], CatalogTable] = {}
    for row in sorted(rows, key=lambda row: row["column_index"]):
        table = CatalogTable(row["table_database"], row["table_schema"], row["table_name"], row["table_type"])
        table.comment, table.owner = row.get("table_comment"), row.get("table_owner")
        column = row["column_name"], row["column_type"], row.get("column_comment")
        tables.setdefault((table.schema, table.name), table).columns.append(column)
    return list(tables.values())


def by_privilege(rows: Iterable[Row]) -> Grants:
    """Group rows of privilege and grantee."""
    grants: Grants = {}
    for privilege, grantee in rows:
        grants.setdefault(privilege, []).append(grantee)
    return grants


@contextmanager
def ignoring_absence() -> Iterator[None]:
    """Leave the block if what it asks about is not there."""
    try:
        yield
    except DriverError as error:
        if not error.is_absence:
            raise


class Catalog(ABC):
    """Answers questions about one database. It changes nothing that lasts, and caches nothing."""

    def __init__(self, executor: Executor) -> None:
        self.executor, self.engine, self.driver = executor, executor.engine, executor.driver
        self.query, self.text = executor.query, executor.text

    @abstractmethod
    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        """The type of each relation in a schema, by name; None if there is no such schema."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns of a query, without running it."""

    @abstractmethod
    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        """Every relation of some schemas, with its columns, comments and size."""

    def columns(self, relation: Relation) -> list[Column]:
        """A relation's columns. Empty if there is no such relation."""
        with ignoring_absence():
            return self.describe(f"select * from {relation.render()}")
        return []

    def as_columns(self, rows: Iterable[Sequence[str]]) -> list[Column]:
        """Make columns of rows that start with a name and a type."""
        return [self.engine.column.from_description(row[0], row[1]) for row in rows]

    def lowered(self, *names: str | None) -> str:
        """Names in lower case, as a list of literals."""
        return ", ".join(self.text((name or "").lower()) for name in names)

    def list_schemas(self, database: str | None) -> list[str]:
        where = f" where catalog_name = {self.text(database)}" if database else ""
        return [name for (name,) in self.query(f"select schema_name from information_schema.schemata{where}")]

    def function_names(self, schema: Relation) -> list[str]:
        routines, where = schema.information_schema("ROUTINES").render(), f"routine_schema = {self.text(schema.schema)}"
        return [name for (name,) in self.query(f"select distinct routine_name from {routines} where {where}")]

    def kind_of(self, relation: Relation) -> str | None:
        """The type of the relation as it is at this moment, if it exists."""
        fold = self.engine.fold
        listed = {fold(name, True): kind for name, kind in (self.list_relations(relation) or {}).items()}
        return listed.get(fold(relation.identifier or "", relation.quote_policy.identifier))

    def detailed(self, listed: Relation) -> Relation:
        """A relation of a schema's listing, with whatever else macros may ask of one."""
        return listed

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        """When the engine's own records say that a table last changed, and the time now."""
        raise SqlmillError("Freshness needs 'loaded_at_field' or 'loaded_at_query' on this source.")

    def comments(self, relation: Relation) -> dict[str, str | None]:
        """A relation's comment by its stored name, with those of its schema's others where they cost no more."""
        return {table.name: table.comment for table in self.tables(relation.database, [relation.schema or ""])}

    def grants(self, relation: Relation) -> Grants:
        """The privileges that others hold on a relation."""
        raise self.engine.dialect.unsupported("grants")

    def revoke_defaults_sql(self, beside: Relation, relation: Relation) -> str:
        """Statements that take from a new relation the privileges that it got unasked. `beside` is in its schema."""
        return ""

    def policies(self, table: Relation) -> list[str]:
        """What may hide a table's rows or values from this connection, and would not protect a copy of it."""
        return []

    def every_row(self, table: Relation) -> Relation:
        """The table, with a filter that all rows pass if it cannot be read without one."""
        return table

    def latest_moment(self, table: Relation, column: str, until: datetime) -> object:
        """A time in the last batch that has rows, up to `until`. None if there is none."""
        dialect = self.engine.dialect
        cutoff = f"{dialect.moment(column)} <= {dialect.timestamp(str(until))}"
        return self.query(f"select max({column}) from {table} where {cutoff}")[0][0]

    def indexes_sql(self, relation: Relation) -> str:
        """A query for each index's name, method, unique and column_names."""
        raise self.engine.dialect.unsupported("get_show_indexes_sql")

    def index_changes(self, relation: Relation, indexes: list[Json]) -> list[str]:
        """Statements that make a materialized view's indexes those that are configured."""
        return []

    def view_sql(self, view: Relation) -> str:
        """The stored text of a view."""
        found = self.query(
            f"select view_definition from {view.information_schema('views').render()}\n"
            f"where lower(table_schema) = {self.lowered(view.schema)} and lower(table_name) = {self.lowered(view.name)}"
        )
        return "\n".join(text or "" for (text,) in found)

    def is_defined_as(self, materialized_view: Relation, sql: str) -> bool:
        """Whether refreshing it would run this query. When in doubt it is rebuilt."""
        return False
