"""Talking to Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC
from typing import TYPE_CHECKING, Any, NamedTuple

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql.types import TimestampType

from sqlmill.engines.autocommit import COPIED, AutocommitConnection, Way
from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Response
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.spark.writer import FileWriter, TableFormatWriter, listed
from sqlmill.engines.statements import offset_of
from sqlmill.engines.writer import Writer
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.engines.spark import Spark
    from sqlmill.seeds import Seed

TABLE_FORMATS = ("delta", "iceberg", "hudi")
_REPLACEABLE_FORMATS = ("delta", "iceberg")
_TAKES_OVER_FOLDERS = "spark.sql.legacy.allowNonEmptyLocationInCTAS"
_HUDIS_OWN = {f"_hoodie_{n}" for n in ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")}
_PLACE = re.compile(r"[;(] ?line (\d+),? pos (\d+)\)?")
_DETAIL = re.compile(r"\n+(?:== SQL|JVM stacktrace|\tat )")


class SparkError(DatabaseError):
    @property
    def is_absence(self) -> bool:
        return self.message.startswith(("[TABLE_OR_VIEW_NOT_FOUND]", "[SCHEMA_NOT_FOUND]"))


class Layout(NamedTuple):
    """What DESCRIBE EXTENDED says of a table."""

    columns: list[tuple[str, str, str | None]]
    partitions: list[str]
    details: dict[str, str]

    @property
    def provider(self) -> str:
        return self.details.get("Provider", "hive").lower()

    @property
    def is_external(self) -> bool:
        return self.details.get("Type") == "EXTERNAL"


def _translate(error: Exception, sql: str) -> SparkError:
    """The place comes after the message, and the query's plan after that."""
    message = _DETAIL.split(str(error).strip())[0]
    place = _PLACE.search(message)
    translated = SparkError(message[: place.start()].strip() if place else message)
    if place:
        translated.offset = offset_of(sql, int(place[1]), int(place[2]))
    return translated


class SparkConnection(AutocommitConnection):
    takes_scripts = False
    engine: Spark

    def __init__(self, engine: Spark, session: Any) -> None:
        super().__init__(engine)
        self._session, self._tag = session, f"sqlmill-{os.urandom(8).hex()}"
        session.addTag(self._tag)  # tags belong to a thread, as this connection does

    @contextmanager
    def _calling(self, sql: str = "") -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JError) as error:
            raise _translate(error, sql) from None

    def send(self, sql: str, limit: int | None) -> Response:
        with self._calling(sql):
            frame = self._session.sql(sql)  # a command runs here, and a query when its rows are asked for
            if not (fields := frame.schema.fields):
                return Response()
            rows = (frame if limit is None else frame.limit(max(1, limit))).collect()[:limit]
        # The client gives an instant as this machine's local time, without saying so.
        instants = [isinstance(field.dataType, TimestampType) for field in fields]
        values = [
            tuple(
                value.astimezone(UTC) if is_instant and value else _plain(value)
                for value, is_instant in zip(row, instants, strict=True)
            )
            for row in rows
        ]
        return Response("OK", None, [field.name for field in fields], values)

    def interrupt(self) -> None:
        with suppress(PySparkException, Py4JError):
            self._session.interruptTag(self._tag)

    def close(self) -> None:
        """The session is the engine's."""

    def layout(self, table: Sql) -> Layout:
        layout, section = Layout([], [], {}), ""
        for name, value, comment in self.query(f"describe table extended {table}"):
            if not value and (not name or name.startswith("# ")):
                section = name or "#"
            elif not section:
                layout.columns.append((name, value, comment))
            elif section == "# Partition Information" and name != "# col_name":
                layout.partitions.append(name.lower())
            elif section == "# Partitioning":  # as a catalog plugin lists them
                layout.partitions.append(value.lower())
            elif section == "# Detailed Table Information":
                layout.details[name] = value
        return layout

    def writer(self, table: Sql) -> Writer:
        layout = self.layout(table)
        return (TableFormatWriter if layout.provider in TABLE_FORMATS else FileWriter)(self, layout)

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        name = schema.without_identifier()
        try:
            kinds = {row[1]: "table" for row in self.query(f"show tables in {name}") if not row[2]}
        except SparkError as error:
            if error.is_absence:
                return None
            raise
        views = self.attempt(f"show views in {name}") if kinds else None  # not every catalog has views
        return kinds | {row[1]: "view" for row in (views.rows if views else []) if not row[2]}

    def detailed(self, listed: Relation) -> Relation:
        return listed.replace(read_provider=lambda: self.layout(listed.render()).provider)

    def view_sql(self, view: Relation) -> str:
        return self.layout(view.render()).details.get("View Text", "")

    def list_schemas(self, database: str | None) -> list[str]:
        return [name for (name,) in self.query("show schemas")]

    def columns(self, relation: Relation) -> list[Column]:
        try:
            described = self.layout(relation.render()).columns
        except SparkError as error:
            if error.is_absence:
                return []
            raise
        return [
            self.engine.column.from_description(name, kind) for name, kind, _ in described if name not in _HUDIS_OWN
        ]

    def describe(self, sql: str) -> list[Column]:
        def analyse(text: str) -> Response:
            with self._calling(text):
                return Response(rows=self._session.sql(text).dtypes)

        described = self.execute(f"select * from (\n{sql}\n) limit 0", send=analyse)
        return [self.engine.column.from_description(*row) for row in described.rows]

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        tables = []
        for schema in schemas:
            place = self.engine.relation(None, schema).quote(identifier=True)
            for name, kind in (self.list_relations(place) or {}).items():
                columns, _, details = self.layout(place.replace(identifier=name))
                counted = re.search(r"(\d+) rows", details.get("Statistics", ""))
                label, count = "VIEW" if kind == "view" else "BASE TABLE", int(counted[1]) if counted else None
                comment, owner = details.get("Comment"), details.get("Owner")
                tables.append(CatalogTable(None, schema, name, label, comment, owner, count, columns))
        return tables

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Callable[[float], None]) -> Iterator[str]:
        import pyarrow
        from pyarrow import csv

        names = [f"c{number}" for number in range(len(seed.columns))]
        texts = csv.read_csv(
            seed.csv_path,
            csv.ReadOptions(column_names=names, skip_rows=1, block_size=max(1 << 20, 2 * seed.max_row_bytes)),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        view = f"seed_{os.urandom(8).hex()}"
        with self._calling():
            self._session.createDataFrame(texts).createTempView(view)
        try:
            yield view
        finally:
            with suppress(PySparkException, Py4JError):
                self._session.catalog.dropTempView(view)

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        with self.seed_texts(relation, seed, progress) as view:
            self.execute(f"insert into {relation.render()} select * from {view}")

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        if old is None or (old.is_view and new.is_view):
            return "statement"
        wanted = str(self.config.get("file_format")).lower()
        if old.is_table and new.is_table and wanted in _REPLACEABLE_FORMATS and self.layout(old).provider == wanted:
            return "statement"
        is_fixed = self.config.get("location_root") or self._has_partitions(old)
        return "copy" if new.is_table and is_fixed else "rename"

    def _has_partitions(self, old: Relation | None) -> bool:
        """Spark's in-memory catalog renames a table's folder, and goes on seeking its partitions in the old one."""
        return bool(self.config.get("partition_by") or (old and old.is_table and self.layout(old).partitions))

    def swap(self, old: Relation | None, built: Relation, new: Relation) -> None:
        if not (built.is_table and self._has_partitions(old)):
            super().swap(old, built, new)
            return
        rows = f"select * from {built.render()}"
        self.replace(old, new, lambda table: self.execute(self.create_table_sql(table, rows, self.config)))
        self.drop(built)

    def rename(self, relation: Relation, new: Relation) -> None:
        layout = None if relation.is_view else self.layout(relation.render())
        super().rename(relation, new)
        if layout and layout.partitions and layout.provider not in TABLE_FORMATS:
            self.execute(f"repair table {relation.replace(identifier=new.identifier).render()} sync partitions")

    @contextmanager
    def _taking_over_folder(self) -> Iterator[None]:
        """Dropping a table that has a location leaves its files, and Spark makes no table over files unasked."""
        with self.engine.overwriting, self._calling():
            before = self._session.conf.get(_TAKES_OVER_FOLDERS)
            self._session.conf.set(_TAKES_OVER_FOLDERS, "true")
            try:
                yield
            finally:
                self._session.conf.set(_TAKES_OVER_FOLDERS, before)

    def replace(self, old: Relation | None, new: Relation, create: Callable[[Relation], object]) -> None:
        if old is None or not self.config.get("location_root"):
            return super().replace(old, new, create)
        with self._taking_over_folder():
            return super().replace(old, new, create)

    def restore(self, copy: Relation, relation: Relation) -> None:
        with self._taking_over_folder():
            super().restore(copy, relation)

    def keeping_a_copy_sql(self, table: Relation, statements: Sequence[str]) -> str:
        """For statements that leave a table without its rows for a time."""
        copy = self._kept(table.replace(type="table"), table, COPIED)
        copying = self.create_table_sql(copy, f"select * from {table.render()}", {}, temporary=True)
        return ";\n".join([copying, *statements, self.drop_sql(copy)])

    def _pairs(self, keyword: str, config: Json) -> str:
        pairs = config.get(keyword) or {}
        if not isinstance(pairs, dict):
            raise SqlmillError(f"'{keyword}' takes a mapping.")
        values = {key: str(value).lower() if isinstance(value, bool) else value for key, value in pairs.items()}
        listed = ", ".join(f"{self.text(key)} = {self.text(value)}" for key, value in values.items())
        return f"\n{keyword} ({listed})" if pairs else ""

    def create_table_sql(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        kind = str(config.get("file_format") or "").lower()
        if temporary:  # a format such as csv would not keep every value
            return f"create table {relation.render()} using {kind if kind in TABLE_FORMATS else 'parquet'} as\n{sql}\n"
        head = f"create {'or replace ' if kind in _REPLACEABLE_FORMATS else ''}table {relation.render()}"
        if kind == "hudi" and (key := listed(config.get("unique_key"))):  # Hudi merges by the table's own key
            config = config | {"options": {"primaryKey": ",".join(key), **(config.get("options") or {})}}
        head += (f" using {kind}" if kind else "") + self._pairs("options", config)
        if partitions := listed(config.get("partition_by")):
            head += f"\npartitioned by ({', '.join(partitions)})"
        if clusters := listed(config.get("clustered_by")):
            if not config.get("buckets"):
                raise SqlmillError("'clustered_by' needs 'buckets', their number.")
            head += f"\nclustered by ({', '.join(clusters)}) into {config['buckets']} buckets"
        if root := config.get("location_root"):
            head += "\nlocation " + self.text(f"{str(root).rstrip('/')}/{relation.identifier}")
        return f"{head}{self._pairs('tblproperties', config)} as\n{sql}\n"

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        # Spark has no constraints, and CREATE TABLE AS takes no list of columns, so the query gives the types.
        typed = ", ".join(
            f"cast({name} as {self.engine.column.translate_type(column['data_type'])}) as {name}"
            for column in getattr(self.node, "columns", {}).values()
            for name in [relation.quoted(column["name"])]
        )
        return self.create_table_sql(relation, f"select {typed} from (\n{sql}\n)", config)

    def create_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create or replace view {relation.render()}{self._pairs('tblproperties', config)} as\n{sql}\n"

    def truncate(self, relation: Relation) -> None:
        self.execute(f"truncate table {relation.render()}")

    def alter_type_sql(self, relation: Relation, column: Column, sql_type: str) -> str:
        return f"alter table {relation.render()} alter column {column.quoted} type {sql_type}"

    def drop_column(self, relation: Relation, column: Column) -> None:
        if not self.attempt(f"alter table {relation.render()} drop column {column.quoted}"):
            self.rewrite(relation, [each.quoted for each in self.columns(relation) if each.name != column.name])

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        new = relation.quoted(name)
        if not self.attempt(f"alter table {relation.render()} rename column {column.quoted} to {new}"):
            columns = self.columns(relation)
            self.rewrite(relation, [f"{c.quoted} as {new}" if c.name == column.name else c.quoted for c in columns])

    def comments(self, relation: Relation) -> dict[str, str | None]:
        return {relation.identifier or "": self.layout(relation.render()).details.get("Comment")}

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        name = relation.render()
        if comment is not None:
            self.execute(
                f"alter {relation.type or 'table'} {name} set tblproperties ('comment' = {self.text(comment)})"
            )
        for column, text in {}.items() if relation.is_view else columns.items():  # a view's columns cannot be altered
            self.execute(f"alter table {name} alter column {column.quoted} comment {self.text(text)}")


def _plain(value: Any) -> Any:
    if hasattr(value, "asDict"):
        return value.asDict(recursive=True)
    return bytes(value) if isinstance(value, bytearray) else value
