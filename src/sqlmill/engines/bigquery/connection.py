"""Making, replacing and altering BigQuery's relations, by SQL or, where that is free or the only way, by its API."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

from google.cloud import bigquery

from sqlmill.engines.autocommit import AutocommitConnection, Way
from sqlmill.engines.bigquery import BigQuery, BigQueryColumn
from sqlmill.engines.bigquery.catalog import BigQueryCatalog, header_of
from sqlmill.engines.bigquery.ddl import BigQueryDdl
from sqlmill.engines.bigquery.driver import BigQueryDriver, details_of
from sqlmill.engines.bigquery.fields import by_name, document, only_in, with_new_fields
from sqlmill.engines.bigquery.options import options_sql
from sqlmill.engines.bigquery.partitions import Partitioning
from sqlmill.engines.bigquery.writer import BigQueryWriter
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Create, Loaded, Progress
from sqlmill.engines.driver import Response
from sqlmill.engines.executor import Send
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import RENAMED, token_in
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import Note
from sqlmill.graph.nodes import Json, Node

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

# The types for which a load job reads a JSON string as a cast does.
_LOADED_AS_CAST = (
    "string",
    "int64",
    "float64",
    "numeric",
    "bignumeric",
    "bool",
    "boolean",
    "date",
    "datetime",
    "timestamp",
)
_JOB_PAGE = "https://console.cloud.google.com/bigquery?project={project_id}&j=bq:{location}:{job_id}"


class BigQueryConnection(AutocommitConnection):
    engine: BigQuery
    driver: BigQueryDriver
    catalog: BigQueryCatalog
    driver_class, catalog_class, writer_class = BigQueryDriver, BigQueryCatalog, BigQueryWriter
    _wants_header: Node | None = None  # the node whose queries follow its sql_header

    def _execute(self, sql: str, limit: int | None, send: Send | None) -> Response:
        header = header_of(self.config)
        # Each job starts afresh, so a header that is sent alone goes with the queries that come after it.
        if header and sql.strip() == header:
            self._wants_header = self.node
            return Response()
        if header and self._wants_header == self.node and not send and sql.lstrip().startswith("select"):
            sql = f"{header}\n{sql}"
        earlier, level = len(self.driver.jobs), self.engine.profile.job_link_info_level_log
        try:
            return super()._execute(sql, limit, send)
        finally:
            for job in self.driver.jobs[earlier:]:
                self.reporter.emit(Note("info" if level else "debug", _JOB_PAGE.format(**job), node=self.node))

    def _through_api(self, sql: str, call: Callable[[], object]) -> Response:
        """Make a change by the API. `sql` says what it does, for the log, and for `review` and --defer to judge."""
        return self.execute(sql, send=lambda text: done if isinstance(done := call(), Response) else Response())

    def validate(self, sql: str) -> Response:
        def dry_run(text: str) -> Response:
            return Response("DRY RUN", details=details_of(self.driver.submit(text, self.config, dry_run=True)))

        return self.execute(sql, send=dry_run)

    def create_schema(self, schema: Relation) -> None:
        location = self.engine.profile.location
        options = f" options (location = {self.text(location)})" if location else ""
        self.execute(self.ddl.create_schema(schema) + options)

    def drop(self, relation: Relation) -> None:
        if token_in(relation.identifier or "") is None:
            super().drop(relation)
            return
        table = self.catalog.reference(relation)  # a working table is not worth the wait for a job
        self._through_api(
            self.ddl.drop(relation),
            lambda: self.driver.client.delete_table(table, self.driver.retry, not_found_ok=True),
        )

    def load_csv(self, relation: Relation, seed: Seed, progress: Progress) -> None:
        schema = [field.to_api_repr() for field in self.catalog.table(relation).schema]
        self.load_rows(relation, schema, seed.rows(), "WRITE_APPEND")

    @contextmanager
    def typed_seed(self, beside: Relation, seed: Seed, no_rows: str, progress: Progress) -> Iterator[Loaded | None]:
        """Loads and copies are free: https://cloud.google.com/bigquery/pricing#free"""
        columns, ddl = self.catalog.describe(no_rows), BigQueryDdl(self.engine.dialect, self.node)
        if not all(column.sql_type.lower() in _LOADED_AS_CAST for column in columns):
            yield None
            return
        table = self.temporary(beside)
        self.execute(ddl.create_empty(table, columns, self.config))
        with self.discarding(table):
            loaded: Loaded | None = Loaded(table, lambda new: ddl.copy(new, table, self.config))
            try:
                self.load_csv(table, seed, progress)
            except DatabaseError:  # a cast takes more, such as a fraction that it must round
                loaded = None
            yield loaded

    def load_rows(self, table: Relation, schema: list[Json], rows: Iterable[Sequence[object]], way: str) -> None:
        # As JSON, since the CSV loader skips the blank line that stands for a row of one null.
        names = [field["name"] for field in schema]
        with tempfile.TemporaryFile() as file:
            records = (json.dumps(dict(zip(names, row, strict=True)), default=str) for row in rows)
            file.writelines(record.encode() + b"\n" for record in records)
            self.load_file(table, file, schema=schema, source_format="NEWLINE_DELIMITED_JSON", write_disposition=way)

    def load_file(self, table: Relation, file: IO[bytes], **settings: object) -> None:
        def start() -> bigquery.LoadJob:
            config = bigquery.LoadJobConfig(**{"labels": self.driver.job_labels} | settings)
            return self.driver.client.load_table_from_file(
                file, self.catalog.reference(table), True, size=file.seek(0, 2), job_config=config
            )

        self._through_api(f"insert into {table.render()} select * from a_file", lambda: self.driver.run(start))

    def copy(self, sources: Sequence[Relation], table: Relation, appends: bool) -> Response:
        """A copy job, which is free. A name may end with `$` and a partition's id.

        https://cloud.google.com/bigquery/docs/managing-tables#copy-table
        """
        tables, destination = list(map(self.catalog.reference, sources)), self.catalog.reference(table)

        def start() -> bigquery.CopyJob:
            config = bigquery.CopyJobConfig(write_disposition="WRITE_APPEND" if appends else "WRITE_TRUNCATE")
            config.labels = self.driver.job_labels
            if key := self.config.get("kms_key_name"):
                config.destination_encryption_configuration = bigquery.EncryptionConfiguration(key)
            return self.driver.client.copy_table(tables, destination, job_config=config, retry=self.driver.retry)

        rows = " union all ".join(f"select * from {source.render()}" for source in sources)
        sql = (
            f"insert into {table.render()} {rows}" if appends else f"create or replace table {table.render()} as {rows}"
        )
        return self._through_api(sql, lambda: Response("COPY", details=details_of(self.driver.run(start))))

    def clone(self, original: Relation, copy: Relation) -> bool:
        """A clone lacks rows that were just streamed: https://cloud.google.com/bigquery/docs/table-clones-intro"""
        stored = self.catalog.find(original)
        if stored is None or stored.streaming_buffer or not super().clone(original, copy):
            return False
        if stored.require_partition_filter:  # a working copy is read whole
            self.execute(f"alter table {copy.render()} set {options_sql({'require_partition_filter': False})}")
        return True

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        way = super().way_to_replace(old, new)
        if old and not new.is_view and way == "statement":
            is_alike = self.catalog.is_laid_out_as(old, Partitioning.of(self.config), self.config.get("cluster_by"))
            return "statement" if is_alike else "rename"
        return way

    def replace(self, old: Relation | None, new: Relation, create: Create) -> None:
        """Only a table can be renamed, so a view of either kind is made in its place."""
        if old is None or new.is_table or self.way_to_replace(old, new) == "statement":
            super().replace(old, new, create)
        elif old.is_table:
            with self._recovering(new):
                self.rename(old, renamed := self.backup_relation(old, new, RENAMED))
                create(new)
                self.drop(renamed)
        else:
            definition = self.catalog.table(old)
            self.drop(old)
            try:
                create(new)
            except DatabaseError:
                with self.driver.translating():
                    self.driver.client.create_table(definition, exists_ok=True, retry=self.driver.retry)
                raise

    def _moving(self, table: Relation, new: Relation) -> list[str]:
        """A table with a primary key cannot be renamed. A copy is free, and has its keys.

        https://cloud.google.com/bigquery/docs/primary-foreign-keys#limitations
        """
        stored = self.catalog.find(table)
        if not (stored and stored.table_constraints and stored.table_constraints.primary_key):
            return [self.ddl.rename(table, new)]
        copy = f"create table {table.replace(identifier=new.identifier).render()} copy {table.render()}"
        if encryption := stored.encryption_configuration:
            copy += " " + options_sql({"kms_key_name": self.text(encryption.kms_key_name)})
        return [copy, self.ddl.drop(table)]

    def rename(self, relation: Relation, new: Relation) -> None:
        for sql in self._moving(relation, new):
            self.execute(sql)

    def swap_sql(self, old: Relation | None, built: Relation, new: Relation) -> list[str]:
        if old is None or not old.is_table:
            return [*([self.ddl.drop(old)] if old else []), *self._moving(built, new)]
        renamed = self.backup_relation(old, new, RENAMED)
        return [*self._moving(old, renamed), *self._moving(built, new), self.ddl.drop(renamed)]

    def change_columns(self, relation: Relation, added: Sequence[Column], removed: Sequence[Column]) -> None:
        """A table takes five changes in ten seconds: https://cloud.google.com/bigquery/quotas#standard_tables"""
        additions = [f"add column {column.quoted} {column.sql_type}" for column in added]
        for actions in filter(None, (additions, [f"drop column {column.quoted}" for column in removed])):
            self.execute(f"alter table {relation.render()} {', '.join(actions)}")

    def align_fields(self, table: Relation, stored: Column, rows: Relation, incoming: Column, follows: bool) -> bool:
        """BigQuery assigns a struct's fields by position, and only its API can add one.

        https://cloud.google.com/bigquery/docs/managing-table-schemas#add_a_nested_column_to_a_record_column
        """
        if not (isinstance(stored, BigQueryColumn) and isinstance(incoming, BigQueryColumn)):
            return False
        if by_name(incoming.quoted, stored, incoming) == incoming.quoted:
            return False
        added, removed = only_in(incoming, stored), only_in(stored, incoming)
        if removed and added:
            raise DataError(
                f"The field {added[0]} may be {removed[0]} under a new name, and the stored values would not follow "
                "it. Nothing was written. Give both fields for one run, or rebuild with --full-refresh."
            )
        if removed and not follows:
            raise DataError(
                f"The table has fields that the model no longer gives: {', '.join(removed)}. "
                "Set on_schema_change, or rebuild with --full-refresh."
            )
        if added and follows:
            self.add_fields(table, rows, [stored.name])
            stored = next(each for each in self.catalog.columns(table) if each.name == stored.name)
            assert isinstance(stored, BigQueryColumn)
        elif added:
            self.reporter.info(f"The new fields {', '.join(added)} are left out of {table.render()}.", self.node)
        if (value := by_name(incoming.quoted, stored, incoming)) != incoming.quoted:
            aligned = f"select * replace ({value} as {incoming.quoted}) from {rows.render()}"
            self.execute(self.ddl.create_table(rows, aligned, self.config, temporary=True))
        return True

    def add_fields(self, table: Relation, source: Relation, columns: Sequence[str]) -> None:
        """Give some structs the fields that they have in another table."""
        names = {name.lower() for name in columns}
        new = [field.to_api_repr() for field in self.catalog.table(source).schema if field.name.lower() in names]
        self._update(table, lambda fields: with_new_fields(fields, new))

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        documented = getattr(self.node, "columns", {}) if (self.config.get("persist_docs") or {}).get("columns") else {}
        described = [(column.name, {"description": text}) for column, text in columns.items()]
        self.document(relation, comment, [*documented.items(), *described])

    def document(self, relation: Relation, description: str | None, columns: Iterable[tuple[str, Json]]) -> None:
        entries: dict[str, Json] = {}
        for name, entry in columns:
            entries.setdefault(name.replace("`", "").lower(), {}).update(entry)
        self._update(relation, lambda fields: document(fields, entries), description)

    def _update(
        self, relation: Relation, change: Callable[[list[Json]], list[Json]], description: str | None = None
    ) -> None:
        """Send only what differs, as a table takes few changes in a row."""
        table = self.catalog.table(relation)
        stored = [field.to_api_repr() for field in table.schema]
        changed = []
        if (fields := change(stored)) != stored:
            table.schema, changed = fields, ["schema"]
        if description is not None and description != (table.description or ""):
            table.description, changed = description, [*changed, "description"]
        if changed:
            sql = f"alter table {relation.render()} set options (description = {self.text(table.description or '')})"
            self._through_api(sql, lambda: self.driver.client.update_table(table, changed, self.driver.retry))

    def grant_access(self, dataset: Relation, entity: object, entity_type: str, role: str | None) -> None:
        """Put an entry on a dataset's access list. A view on it may read tables that its own readers may not.

        https://cloud.google.com/bigquery/docs/authorized-views
        """
        client, retry = self.driver.client, self.driver.retry
        named = self.catalog.reference(entity).to_api_repr() if isinstance(entity, Relation) else entity
        entry = bigquery.AccessEntry(role, entity_type, named)

        def add() -> None:
            with self.engine.changing_access:  # the list is written whole
                stored = client.get_dataset(self.catalog.dataset(dataset), retry)
                if entry not in stored.access_entries:
                    stored.access_entries = [*stored.access_entries, entry]
                    client.update_dataset(stored, ["access_entries"], retry)

        self._through_api(f"alter schema {dataset.without_identifier()} set options (access = {self.text(named)})", add)
