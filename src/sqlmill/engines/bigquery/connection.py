"""Talking to BigQuery. Names and columns come from its API, which costs nothing, and not from queries."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from sqlmill.engines.autocommit import AutocommitConnection, Way
from sqlmill.engines.bigquery import BigQuery, BigQueryColumn, tables
from sqlmill.engines.bigquery.jobs import Jobs, translating
from sqlmill.engines.bigquery.writer import BigQueryWriter
from sqlmill.engines.column import Column
from sqlmill.engines.connection import CatalogTable, Grants, Response
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import Writer
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.seeds import Seed

_KINDS = {"VIEW": "view", "MATERIALIZED_VIEW": "materialized_view", "EXTERNAL": "external_table"}
_SQL_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_SCRATCH_HOURS = 12
_MAX_PARTITION = "_dbt_max_partition"
_KEY = re.compile(r"\b(primary key(?: \([^)]*\))?|references \S+ \([^)]*\))(?! not enforced| ?\()", re.I)


def _column(field: Any) -> BigQueryColumn:
    fields = tuple(map(_column, field.fields))
    kind = _SQL_TYPES.get(field.field_type, field.field_type)
    if fields:
        kind = f"STRUCT<{', '.join(f'{each.quoted} {each.sql_type}' for each in fields)}>"
    elif field.precision:
        kind += f"({field.precision}, {field.scale or 0})"
    elif field.max_length:
        kind += f"({field.max_length})"
    elif kind == "RANGE":
        kind += f"<{field.range_element_type.element_type}>"
    column = BigQueryColumn.from_description(field.name, f"ARRAY<{kind}>" if field.mode == "REPEATED" else kind)
    column.mode, column.fields = field.mode, fields
    column.dtype = column.translate_type(field.field_type)  # the API's name, such as RECORD, which packages look for
    return column


def _document(fields: list[Json], documented: Json, prefix: str = "") -> None:
    """Give the API's fields their descriptions and policy tags. A struct's field is documented as `struct.field`."""
    for field in fields:
        name = prefix + field["name"].lower()
        entry = documented.get(name, {})
        if entry.get("description"):
            field["description"] = entry["description"]
        if entry.get("policy_tags") and not field.get("fields"):  # only a leaf takes one
            field["policyTags"] = {"names": entry["policy_tags"]}
        _document(field.get("fields") or [], documented, f"{name}.")


def _tagged(fields: Sequence[Any], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if field.policy_tags and field.policy_tags.names:
            yield prefix + field.name
        yield from _tagged(field.fields, f"{prefix}{field.name}.")


class BigQueryConnection(AutocommitConnection):
    changes_rows_atomically = True
    engine: BigQuery

    def __init__(self, engine: BigQuery, client: Any) -> None:
        super().__init__(engine)
        self._client, self._jobs = client, Jobs(client, engine.settings)
        self._wants_header: object = None  # the node whose queries follow its sql_header

    @property
    def _header(self) -> str:
        return str(self.config.get("sql_header") or "").strip()

    def _execute(self, sql: str, limit: int | None, send: Callable[[str], Response] | None) -> Response:
        # Each job starts afresh, so a header that is sent alone goes with the queries that come after it.
        if self._header and sql.strip() == self._header:
            self._wants_header = self.node
            return Response()
        if self._header and self._wants_header is self.node and not send and sql.lstrip().startswith("select"):
            sql = f"{self._header}\n{sql}"
        elif self._header and sql.startswith(f"{self._header}\ndeclare {_MAX_PARTITION} "):
            declaration, _, rest = sql.removeprefix(f"{self._header}\n").partition("\n")
            sql = f"{declaration}\n{self._header}\n{rest}"  # a script's declarations must come first
        return super()._execute(sql, limit, send)

    def send(self, sql: str, limit: int | None) -> Response:
        with translating(sql):
            job, rows = self._jobs.query(sql, self.config, limit, lambda: self.cancelled)
            kind, count = (job.statement_type or "OK").replace("_", " "), job.num_dml_affected_rows
            if kind not in ("SELECT", "SCRIPT", "CALL"):
                return Response(kind if count is None else f"{kind} {count}", count)
            values = [row.values() for row in rows]
            return Response("OK", None, [field.name for field in rows.schema], values)

    def interrupt(self) -> None:
        self._jobs.cancel()

    def close(self) -> None:
        """The client is the engine's."""

    def writer(self, table: Sql) -> Writer:
        return BigQueryWriter(self)

    def _dataset(self, relation: Relation) -> Any:
        return bigquery.DatasetReference(relation.database or self.engine.database, relation.schema or "")

    def _table(self, relation: Relation) -> Any:
        """None if there is none."""
        with translating():
            try:
                return self._client.get_table(self._dataset(relation).table(relation.identifier), self._jobs.retry)
            except NotFound:
                return None

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        with translating():
            try:
                found = self._client.list_tables(self._dataset(schema), retry=self._jobs.retry, page_size=10_000)
                return {table.table_id: _KINDS.get(table.table_type, "table") for table in found}
            except NotFound:
                return None

    def kind_of(self, relation: Relation) -> str | None:
        table = self._table(relation)
        return _KINDS.get(table.table_type, "table") if table else None

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        if (table := self._table(relation)) is None:
            raise DatabaseError(f"{relation.render()} was not found.")
        return table.modified, datetime.now(UTC)

    def list_schemas(self, database: str | None) -> list[str]:
        project = (database or self.engine.database or "").strip("`")
        with translating():
            return [each.dataset_id for each in self._client.list_datasets(project, True, retry=self._jobs.retry)]

    def create_schema(self, schema: Relation) -> None:
        location = self.engine.settings.get("location")
        options = f" options (location = {self.text(location)})" if location else ""
        self.execute(f"create schema if not exists {schema.without_identifier()}{options}")

    def columns(self, relation: Relation) -> list[Column]:
        table = self._table(relation) if relation.schema and relation.identifier else None
        return list(map(_column, table.schema)) if table else []

    def describe(self, sql: str) -> list[Column]:
        def dry_run(text: str) -> Response:
            with translating(text):
                return Response(rows=[(_column(each),) for each in self._jobs.submit(text, self.config, True).schema])

        # A dry run leaves no session behind, so the query cannot be given a variable or a temporary function.
        query = re.sub(rf"\b{_MAX_PARTITION}\b", "null", sql)
        if not self._header:
            return [column for (column,) in self.execute(query, send=dry_run).rows]

        def run(text: str) -> Response:
            with translating(text):
                rows = self._jobs.query(text, self.config, None, lambda: self.cancelled)[1]
                return Response(rows=[(_column(each),) for each in rows.schema])

        empty = f"{self._header}\nselect * from (\n{query}\n) where false limit 0"
        return [column for (column,) in self.execute(empty, send=run).rows]

    def catalog(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        places = [self.engine.relation(database, schema) for schema in schemas]
        names = [place.replace(identifier=name) for place in places for name in self.list_relations(place) or {}]
        with ThreadPoolExecutor(8) as pool:
            found = list(filter(None, pool.map(self._table, names)))
        return [
            CatalogTable(
                table.project,
                table.dataset_id,
                table.table_id,
                "BASE TABLE" if table.table_type == "TABLE" else table.table_type.replace("_", " "),
                table.description,
                row_count=table.num_rows if table.table_type == "TABLE" else None,
                columns=[(field.name, _column(field).sql_type, field.description) for field in table.schema],
                byte_count=table.num_bytes,
            )
            for table in found
        ]

    def load_csv(self, relation: Relation, seed: Seed, progress: Callable[[float], None]) -> None:
        # As JSON, since the CSV loader skips the blank line that stands for a row of one null.
        table = self._table(relation)
        job_config = bigquery.LoadJobConfig(
            schema=table.schema, source_format="NEWLINE_DELIMITED_JSON", write_disposition="WRITE_APPEND"
        )
        names = [field.name for field in table.schema]
        with tempfile.TemporaryFile() as file, translating():
            file.writelines(json.dumps(dict(zip(names, row, strict=True))).encode() + b"\n" for row in seed.rows())
            job = self._client.load_table_from_file(file, table, True, size=file.tell(), job_config=job_config)
            self._jobs.wait(job, lambda: self.cancelled)

    def way_to_replace(self, old: Relation | None, new: Relation) -> Way:
        way = super().way_to_replace(old, new)
        if old and new.is_table and way == "statement" and (table := self._table(old)):
            return "statement" if _is_laid_out_as(table, self.config) else "rename"
        return way

    def policies(self, table: Relation) -> list[str]:
        """A query's statistics tell of row access policies, which an editor of the table may not list.

        https://cloud.google.com/bigquery/docs/using-row-level-security-with-features
        https://cloud.google.com/bigquery/docs/reference/rest/v2/Job#rowlevelsecuritystatistics
        """
        stored = self._table(table)
        found = [f"policy tag on {name}" for name in _tagged(stored.schema)]

        def count(text: str) -> Response:
            with translating(text):
                job = self._jobs.query(text, self.config, None, lambda: self.cancelled)[0]
            if job._properties["statistics"].get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied"):
                found.append("row access policies")
            return Response()

        where = ""
        if stored.require_partition_filter:
            field = table.quoted((stored.time_partitioning or stored.range_partitioning).field or "_PARTITIONTIME")
            where = f" where {field} is null or {field} is not null"
        self.execute(f"select count(*) from {table.render()}{where}", send=count)
        return found

    def view_sql(self, view: Relation) -> str:
        return str(self._table(view).view_query)

    def create_table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        return f"create or replace table {relation.render()}"

    def create_table_sql(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if not temporary:
            return self.create_constrained_table_sql(relation, "", "", sql, config)
        scratch = {"hours_to_expiration": _SCRATCH_HOURS, "kms_key_name": self.config.get("kms_key_name")}
        head = self.create_table_head(relation, config) + tables.options(scratch, self.engine.dialect, True)
        return f"{self._declarations(sql)}{head} as (\n{sql}\n)"

    def _declarations(self, sql: str) -> str:
        """Models read the table's newest partition from a variable that dbt declares for them."""
        partitioning, table = tables.Partitioning.of(self.config), getattr(self.node, "relation_name", None)
        if _MAX_PARTITION not in sql or not partitioning or not table:
            return ""
        newest = f"select max({partitioning.field}) from {table} where {partitioning.field} is not null"
        return f"declare {_MAX_PARTITION} {partitioning.data_type} default ({newest});\n"

    def create_constrained_table_sql(
        self, relation: Relation, definition: str, names: str, sql: str, config: Json
    ) -> str:
        columns = " " + _KEY.sub(r"\1 not enforced", definition) if definition else ""
        clauses = tables.layout(config) + tables.options(config, self.engine.dialect, True)
        return f"{self.create_table_head(relation, config)}{columns}{clauses} as (\n{sql}\n)"

    def create_view_sql(self, relation: Relation, sql: str, config: Json) -> str:
        options = tables.options(config, self.engine.dialect, False)
        return f"create or replace view {relation.render()}{options} as\n{sql}\n"

    def rename_sql(self, relation: Relation, new: Relation) -> str:
        return f"alter table {relation.render()} rename to {new.include(False, False).render()}"

    def truncate(self, relation: Relation) -> None:
        self.execute(f"truncate table {relation.render()}")

    def comments(self, relation: Relation) -> dict[str, str | None]:
        table = self._table(relation)
        return {table.table_id: table.description} if table else {}

    def comment_on(self, relation: Relation, comment: str | None, columns: dict[Column, str]) -> None:
        table = self._table(relation)
        documented = getattr(self.node, "columns", {}) if (self.config.get("persist_docs") or {}).get("columns") else {}
        entries = {name.replace("`", "").lower(): entry for name, entry in documented.items()}
        for column, text in columns.items():
            entries[column.name.lower()] = entries.get(column.name.lower(), {}) | {"description": text}
        fields = [field.to_api_repr() for field in table.schema]
        _document(fields, entries)
        table.schema, table.description = fields, table.description if comment is None else comment
        with translating():
            self._client.update_table(table, ["schema", "description"], self._jobs.retry)

    def grants(self, relation: Relation) -> Grants:
        with translating():
            table = self._dataset(relation).table(relation.identifier)
            policy = self._client.get_iam_policy(table, retry=self._jobs.retry)
        return {binding["role"]: sorted(binding["members"]) for binding in policy.bindings}

    def grantee(self, name: str) -> str:
        return name

    def _privilege(self, relation: Relation, privilege: str) -> str:
        return f"{relation.quoted(privilege)} on {'view' if relation.is_view else 'table'} {relation.render()}"

    def grant_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"grant {self._privilege(relation, privilege)} to {', '.join(map(self.text, grantees))}"

    def revoke_sql(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"revoke {self._privilege(relation, privilege)} from {', '.join(map(self.text, grantees))}"


def _is_laid_out_as(table: Any, config: Json) -> bool:
    """BigQuery replaces a table only by one that is partitioned and clustered in the same way."""
    wanted, by_time, by_range = tables.Partitioning.of(config), table.time_partitioning, table.range_partitioning
    found: tuple[Any, ...] | None = None
    if by_time:
        found = (str(by_time.field).lower(), str(by_time.type_).lower())
    elif by_range:
        found = (by_range.field.lower(), (by_range.range_.start, by_range.range_.end, by_range.range_.interval))
    clusters = ",".join(tables.as_list(config.get("cluster_by"))).replace(" ", "").replace("`", "").lower()
    is_partitioned_so = found == (wanted and (wanted.field.strip("`").lower(), wanted.range or wanted.granularity))
    return is_partitioned_so and clusters == ",".join(table.clustering_fields or []).lower()
