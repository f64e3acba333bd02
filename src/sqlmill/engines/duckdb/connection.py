"""Reading DuckDB's catalog, and changing its relations."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import duckdb

from sqlmill.engines.catalog import Catalog, CatalogTable, with_columns
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection, Create, Progress, Steps
from sqlmill.engines.duckdb import DuckDB
from sqlmill.engines.duckdb.driver import DuckDBDriver, database_exists, option_list
from sqlmill.engines.duckdb.tables import Definition
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, SqlmillError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed


class DuckDBCatalog(Catalog):
    """`columns` describes a query, since information_schema.columns reads every table's columns to answer for one."""

    def in_schemas(self, database: str | None, *schemas: str | None) -> str:
        database = self.lowered(database or self.engine.database)
        return f"lower(database_name) = {database} and lower(schema_name) in ({self.lowered(*schemas)})"

    def is_table(self, relation: Relation) -> str:
        """The condition that finds a table in DuckDB's listings."""
        place = self.in_schemas(relation.database, relation.schema)
        return f"{place} and lower(table_name) = {self.lowered(relation.identifier)}"

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        where = self.in_schemas(schema.database, schema.schema)
        rows = self.query(
            f"select null, null from duckdb_schemas() where {where}\n"
            f"union all select table_name, 'table' from duckdb_tables() where {where}\n"
            f"union all select view_name, 'view' from duckdb_views() where {where} and not internal"
        )
        return {name: kind for name, kind in rows if name is not None} if rows else None

    def function_names(self, schema: Relation) -> list[str]:
        where = f"{self.in_schemas(schema.database, schema.schema)} and not internal"
        return [name for (name,) in self.query(f"select distinct function_name from duckdb_functions() where {where}")]

    def describe(self, sql: str) -> list[Column]:
        return self.as_columns(self.query(f"describe (\n{sql}\n)"))

    def view_sql(self, view: Relation) -> str:
        views = "(select *, view_name as table_name from duckdb_views())"
        return str(self.query(f"select sql from {views} where {self.is_table(view)}")[0][0])

    def comments(self, relation: Relation) -> dict[str, str | None]:
        where = self.in_schemas(relation.database, relation.schema)
        tables = f"select table_name, comment from duckdb_tables() where {where}"
        return dict(self.query(f"{tables}\nunion all select view_name, comment from duckdb_views() where {where}"))

    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        where = self.in_schemas(database, *schemas)
        tables = self.query(
            "select database_name, schema_name, table_name, 'BASE TABLE', comment, null, estimated_size\n"
            f"from duckdb_tables() where {where} union all\n"
            "select database_name, schema_name, view_name, 'VIEW', comment, null, null\n"
            f"from duckdb_views() where {where} and not internal"
        )
        columns = self.query(
            "select schema_name, table_name, column_name, data_type, comment\n"
            f"from duckdb_columns() where {where} and not internal order by column_index"
        )
        return with_columns(tables, columns)

    def added_indexes(self) -> dict[tuple[str, ...], dict[str, str]]:
        """Indexes by table and name, but not those of the `indexes` config, whose names are 32 hexadecimal digits."""
        found: dict[tuple[str, ...], dict[str, str]] = {}
        for *table, name, sql in self.query(
            "select lower(database_name), lower(schema_name), lower(table_name), index_name, sql\n"
            "from duckdb_indexes() where index_name !~ '[0-9a-f]{32}'"
        ):
            found.setdefault(tuple(table), {})[name] = sql
        return found


class DuckDBConnection(Connection):
    engine: DuckDB
    driver: DuckDBDriver
    catalog: DuckDBCatalog
    driver_class, catalog_class = DuckDBDriver, DuckDBCatalog

    def rollback(self) -> None:
        if self.driver.in_transaction:
            self.execute_cleanup("rollback")

    @contextmanager
    def atomically(self) -> Iterator[None]:
        if self.driver.in_transaction:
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
        """Warn of indexes that the node drops and no hook makes again. The file is locked already."""
        if known and known.is_table and self.engine.added_indexes is None:
            self.engine.added_indexes = self.catalog.added_indexes()
        yield known
        key = tuple(str(part).lower() for part in relation.path)
        if before := (self.engine.added_indexes or {}).get(key):
            after = self.catalog.added_indexes().get(key, {})
            self.warn_of_dropped(relation, [sql for name, sql in before.items() if name not in after])

    def try_lock(self, name: str) -> bool | None:
        # Only one process at a time can write a file, and a server such as MotherDuck has no such limit.
        return None if re.match(r"\w\w+:", str(self.engine.address())) else True

    def attach_target(self, other: Engine) -> None:
        path = other.address()
        if other.profile_type != self.engine.profile_type or path == self.engine.address():
            super().attach_target(other)
        elif not database_exists(str(path)):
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

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        options = "header, auto_detect false, delim ',', quote '\"', escape '\"', allow_quoted_nulls false"
        options += f", max_line_size {max(2_000_000, seed.max_row_bytes)}"
        self.execute(f"copy {relation.render()} from {self.text(seed.csv_path)} ({options})")

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        if old is not None and self.driver.in_transaction and (old.is_view or self.has_contract):
            # DuckDB neither drops a table that a foreign key points at, nor renames one that has such a key.
            if not old.is_view:  # views are bound when they are read, so a view's dependents are unharmed
                self.detach_children(old)
            self.drop(old)
            old = None
        super().replace(old, new, create)

    def replace_by_steps(self, old: Relation | None, new: Relation, create: Create, steps: Steps) -> None:
        if old is not None and old.is_table:
            self.detach_children(old)
        if self.has_contract and new.is_table:  # it may have a foreign key, and so must be made under its own name
            if old is not None:
                steps.drop(old)
            create(new)
        elif old is not None and old.is_table and self._definition(old).stops_renaming:
            create(steps.built)
            steps.drop(old)
            steps.rename(steps.built, new)
        else:
            super().replace_by_steps(old, new, create, steps)

    def publish(self, old: Relation | None, built: Relation, new: Relation) -> None:
        with self.atomically():
            if old is not None:
                self.detach_children(old)
                self.drop(old)
            if (definition := self._definition(built)).stops_renaming:
                definition.move(new)
            else:
                self.rename(built, new)

    def _definition(self, table: Relation) -> Definition:
        return Definition(self, table, self.catalog.is_table(table))

    def retype_column(self, relation: Relation, column: Column, sql_type: str) -> None:
        alter = super().retype_column
        self._definition(relation).retype(column, sql_type, lambda table: alter(table, column, sql_type))

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        alter = super().rename_column
        self._definition(relation).rename(column, name, lambda table: alter(table, column, name))

    def drop_column(self, relation: Relation, column: Column) -> None:
        alter = super().drop_column
        self._definition(relation).rename(column, None, lambda table: alter(table, column))

    def detach_children(self, parent: Relation) -> None:
        beside = self.catalog.in_schemas(parent.database, parent.schema)
        for (name,) in self.query(
            f"select distinct table_name from duckdb_constraints() where {beside}\n"
            f"and lower(referenced_table) = lower({self.text(parent.identifier)}) and table_name <> referenced_table"
        ):
            child = parent.replace(identifier=name)
            if not self.context.is_built_by_project(child):
                raise DataError(f"The foreign key of {child} is not part of this project, and stops a rebuild.")
            self.detach_children(child)
            copy = self.staging_relation(child)
            self.execute(f"create table {copy} as select * from {child}")
            self.swap(child, copy, child)
            self.reporter.info(f"{child.schema}.{name} has no constraints until its model is next built.", self.node)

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
        root = self.engine.profile.external_root
        location = location or f"{root}/{view.identifier}{'' if partitions else f'.{kind}'}"
        options |= {
            "format": kind,
            "partition_by": partitions,
            "delimiter": config.get("delimiter", options.get("delimiter")),
        }
        if table is not None:
            if "://" not in location:
                os.makedirs(os.path.dirname(location) or ".", exist_ok=True)
            listed = option_list(options, self.engine.dialect)
            if self.macros and self.macros.follows("write_to_file"):
                self.macros.call("write_to_file", table, location, listed)
            else:
                self.execute(f"copy {table.render()} to {self.text(location)} ({listed})")
        if partitions or options.get("per_thread_output"):
            location += "/*" * len(partitions or []) + f"/*.{kind}"
        reading = dict(config.get(f"{kind}_read_options") or {})
        if kind == "csv":  # guessed types would turn '007' into 7
            reading = {"header": options.get("header", True), "delim": options["delimiter"] or ",", **reading}
            if table is not None:
                reading.setdefault("types", {column.name: column.sql_type for column in self.catalog.columns(table)})
        own, given = self.reader(kind, location, reading), config | {f"{kind}_read_options": reading}
        return f"select * from {self.ddl.clause('external_read_function', own, location, kind, given, options).strip()}"

    def reader(self, kind: str, location: str, options: Json) -> str:
        arguments = "".join(f", {key} = {self._argument(value)}" for key, value in options.items())
        return f"read_{kind}({self.text(location)}{arguments})"

    def _argument(self, value: object) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.text(key)}: {self._argument(item)}" for key, item in value.items()) + "}"
        return self.text(value) if isinstance(value, str) else str(value)

    def python_frame(self, relation: str) -> object:
        return self.driver.cursor.sql(f"select * from {relation}")

    @contextmanager
    def python_result(self, run: Callable[[object], object]) -> Iterator[str]:
        name = f"python_model_{os.urandom(5).hex()}"
        # Models on other threads add and remove entries of their own.
        sys.path += (folders := [os.path.abspath(path) for path in self.engine.profile.module_paths])
        try:
            result = run(self.driver.cursor)
        finally:
            for folder in folders:
                sys.path.remove(folder)
        try:
            self.driver.cursor.register(name, result)
        except duckdb.Error:
            raise SqlmillError(
                f"model() must return a relation or a data frame, not {type(result).__name__}."
            ) from None
        yield f"select * from {name}"
        self.driver.cursor.unregister(name)
