"""Loading seeds and replacing tables on Spark."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from sqlmill.engines.autocommit import AutocommitConnection, Way
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Create, Progress
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.spark import Spark
from sqlmill.engines.spark.catalog import SparkCatalog
from sqlmill.engines.spark.dialect import REPLACEABLE_FORMATS, TABLE_FORMATS
from sqlmill.engines.spark.driver import SparkDriver
from sqlmill.engines.spark.writer import FileWriter, TableFormatWriter
from sqlmill.engines.writer import Writer

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

_TAKES_OVER_FOLDERS = "spark.sql.legacy.allowNonEmptyLocationInCTAS"


class SparkConnection(AutocommitConnection):
    engine: Spark
    driver: SparkDriver
    catalog: SparkCatalog
    driver_class, catalog_class = SparkDriver, SparkCatalog

    def writer(self, table: Sql) -> Writer:
        layout = self.catalog.layout(table)
        return (TableFormatWriter if layout.provider in TABLE_FORMATS else FileWriter)(self, layout)

    @contextmanager
    def seed_texts(self, beside: Relation, seed: Seed, progress: Progress) -> Iterator[str]:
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
        with self.driver.translating():
            self.driver.session.createDataFrame(texts).createTempView(view)
        try:
            yield view
        finally:
            with suppress(*self.driver.errors):
                self.driver.session.catalog.dropTempView(view)

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        with self.seed_texts(relation, seed, progress) as view:
            self.execute(f"insert into {relation.render()} select * from {view}")

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        if old is None or (old.is_view and new.is_view):
            return "statement"
        wanted = str(self.config.get("file_format")).lower()
        can_replace = old.is_table and new.is_table and wanted in REPLACEABLE_FORMATS
        if can_replace and self.catalog.layout(old).provider == wanted:
            return "statement"
        is_fixed = self.config.get("location_root") or self._has_partitions(old)
        return "copy" if new.is_table and is_fixed else "rename"

    def _has_partitions(self, old: Relation | None) -> bool:
        """If so, it must not be renamed: Spark's in-memory catalog would seek its partitions in the old folder."""
        return bool(self.config.get("partition_by") or (old and old.is_table and self.catalog.layout(old).partitions))

    def swap(self, old: Relation | None, built: Relation, new: Relation) -> None:
        if not (built.is_table and self._has_partitions(old)):
            super().swap(old, built, new)
            return
        rows = f"select * from {built.render()}"
        self.replace(old, new, lambda table: self.execute(self.ddl.create_table(table, rows, self.config)))
        self.drop(built)

    def rename(self, relation: Relation, new: Relation) -> None:
        layout = None if relation.is_view else self.catalog.layout(relation.render())
        super().rename(relation, new)
        if layout and layout.partitions and layout.provider not in TABLE_FORMATS:
            self.execute(f"repair table {relation.replace(identifier=new.identifier).render()} sync partitions")

    @contextmanager
    def _taking_over_folder(self) -> Iterator[None]:
        """Let Spark make a table over old files, which dropping a table that has a location leaves behind."""
        with self.engine.overwriting, self.driver.translating():
            before = self.driver.session.conf.get(_TAKES_OVER_FOLDERS)
            self.driver.session.conf.set(_TAKES_OVER_FOLDERS, "true")
            try:
                yield
            finally:
                self.driver.session.conf.set(_TAKES_OVER_FOLDERS, before)

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        if old is None or not self.config.get("location_root"):
            return super().replace(old, new, create)
        with self._taking_over_folder():
            return super().replace(old, new, create)

    def restore(self, copy: Relation, relation: Relation) -> None:
        with self._taking_over_folder():
            super().restore(copy, relation)

    def drop_column(self, relation: Relation, column: Column) -> None:
        self.alter_or_rewrite(self.ddl.drop_column(relation, column), relation, column, None)

    def rename_column(self, relation: Relation, column: Column, name: str) -> None:
        renamed = f"{column.quoted} as {relation.quoted(name)}"
        self.alter_or_rewrite(self.ddl.rename_column(relation, column, name), relation, column, renamed)
