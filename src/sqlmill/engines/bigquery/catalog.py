"""BigQuery's catalog. Names and columns come from its API, which costs nothing, and not from queries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from google.cloud import bigquery

from sqlmill.engines.bigquery.ddl import MAX_PARTITION
from sqlmill.engines.bigquery.driver import BigQueryDriver
from sqlmill.engines.bigquery.fields import column_of, tagged
from sqlmill.engines.bigquery.partitions import ID_FORMATS, Partitioning, any_value
from sqlmill.engines.catalog import Catalog, CatalogTable, Grants, ignoring_absence
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import as_list
from sqlmill.engines.driver import Response
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

_KINDS = {"VIEW": "view", "MATERIALIZED_VIEW": "materialized_view", "EXTERNAL": "external_table"}
_USUAL_REFRESH_MINUTES = 30
_RECENT_PARTITIONS = 30


def header_of(config: Json) -> str:
    return str(config.get("sql_header") or "").strip()


def _required_filter(table: bigquery.Table) -> str | None:
    """The column that a query of the table must filter on, if any."""
    if not table.require_partition_filter:
        return None
    return f"`{(table.time_partitioning or table.range_partitioning).field or '_PARTITIONTIME'}`"


def _canonical(sql: str) -> str:
    """A query without its comments and layout, where it can be read."""
    import sqlglot

    try:
        return sqlglot.parse_one(sql, "bigquery").sql("bigquery", comments=False)
    except sqlglot.errors.SqlglotError:
        return sql.strip()


class BigQueryCatalog(Catalog):
    driver: BigQueryDriver

    def dataset(self, relation: Relation) -> bigquery.DatasetReference:
        return bigquery.DatasetReference(relation.database or self.engine.database, relation.schema or "")

    def reference(self, relation: Relation) -> bigquery.TableReference:
        return self.dataset(relation).table(relation.identifier)

    def table(self, relation: Relation) -> bigquery.Table:
        with self.driver.translating():
            return self.driver.client.get_table(self.reference(relation), self.driver.retry)

    def find(self, relation: Relation) -> bigquery.Table | None:
        with ignoring_absence():
            return self.table(relation)
        return None

    def list_relations(self, schema: Relation) -> dict[str, str] | None:
        with ignoring_absence(), self.driver.translating():
            found = self.driver.client.list_tables(self.dataset(schema), retry=self.driver.retry, page_size=10_000)
            return {table.table_id: _KINDS.get(table.table_type, "table") for table in found}
        return None

    def kind_of(self, relation: Relation) -> str | None:
        table = self.find(relation)
        return _KINDS.get(table.table_type, "table") if table else None

    def last_changed(self, relation: Relation) -> tuple[datetime, datetime]:
        if (table := self.find(relation)) is None:
            raise DatabaseError(f"{relation.render()} was not found.")
        return table.modified, datetime.now(UTC)

    def list_schemas(self, database: str | None) -> list[str]:
        project = (database or self.engine.database or "").strip("`")
        with self.driver.translating():
            datasets = self.driver.client.list_datasets(project, True, retry=self.driver.retry)
            return [each.dataset_id for each in datasets]

    def columns(self, relation: Relation) -> list[Column]:
        table = self.find(relation) if relation.schema and relation.identifier else None
        return list(map(column_of, table.schema)) if table else []

    def describe(self, sql: str) -> list[Column]:
        config, query = self.executor.config, sql
        if MAX_PARTITION in sql and (partitioning := Partitioning.of(config)):
            query = re.sub(rf"\b{MAX_PARTITION}\b", f"cast(null as {partitioning.data_type})", sql)
        # A dry run leaves no session behind, so the query cannot be given a variable or a temporary function.
        if header := header_of(config):
            query = f"{header}\n{self.engine.dialect.no_rows(query)}"

        def run(text: str) -> Response:
            result = self.driver.query(text, config)[1] if header else self.driver.submit(text, config, dry_run=True)
            return Response(rows=[(column_of(field),) for field in result.schema])

        return [column for (column,) in self.executor.execute(query, send=run).rows]

    def tables(self, database: str | None, schemas: Sequence[str]) -> list[CatalogTable]:
        places = [self.engine.relation(database, schema) for schema in schemas]
        names = [place.replace(identifier=name) for place in places for name in self.list_relations(place) or {}]
        with ThreadPoolExecutor(8) as pool:
            found = list(filter(None, pool.map(self.find, names)))
        return [
            CatalogTable(
                table.project,
                table.dataset_id,
                table.table_id,
                "BASE TABLE" if table.table_type == "TABLE" else table.table_type.replace("_", " "),
                table.description,
                row_count=table.num_rows if table.table_type == "TABLE" else None,
                columns=[(field.name, column_of(field).sql_type, field.description) for field in table.schema],
                byte_count=table.num_bytes,
            )
            for table in found
        ]

    def policies(self, table: Relation) -> list[str]:
        """Policy tags, and row access policies. An editor may not list the latter, but a query's statistics tell.

        https://cloud.google.com/bigquery/docs/using-row-level-security-with-features
        https://cloud.google.com/bigquery/docs/reference/rest/v2/Job#rowlevelsecuritystatistics
        """
        stored = self.table(table)
        found = [f"policy tag on {name}" for name in tagged(stored.schema)]

        def count(text: str) -> Response:
            job = self.driver.query(text, self.executor.config)[0]
            if job._properties["statistics"].get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied"):
                found.append("row access policies")
            return Response()

        where = f" where {field} is null" if (field := _required_filter(stored)) else ""  # the cheapest filter
        self.executor.execute(f"select count(*) from {table.render()}{where}", send=count)
        return found

    def every_row(self, table: Relation) -> Relation:
        field = _required_filter(stored) if (stored := self.find(table)) else None
        return table.replace(row_filter=any_value(field)) if field else table

    def latest_moment(self, table: Relation, column: str, until: datetime) -> object:
        """Only the last partition is read, if any, where the column would cost its whole history."""
        by_time = self.table(table).time_partitioning
        if not (by_time and by_time.field):
            return super().latest_moment(self.every_row(table), column, until)
        grain = by_time.type_.lower()
        latest = self._recent_partition(table, by_time.field, grain, until) or self._last_partition(table, grain, until)
        start = latest and datetime.strptime(latest, ID_FORMATS[grain])
        is_batch = by_time.field.lower() == column.lower() and grain == self.executor.config.get("batch_size")
        if is_batch or not start:
            return start
        last = table.replace(row_filter=f"{table.quoted(by_time.field)} >= '{start.date()}'")
        return super().latest_moment(last, column, until)

    def _recent_partition(self, table: Relation, field: str, grain: str, until: datetime) -> str | None:
        """The id of the last one with rows, if it is among the few before `until`. Browsing rows is free.

        https://cloud.google.com/bigquery/docs/managing-partitioned-table-data#browse_table_data
        """
        fields = [each for each in self.table(table).schema if each.name.lower() == field.lower()]
        for _ in range(_RECENT_PARTITIONS):
            wanted = until.strftime(ID_FORMATS[grain])
            partition = self.reference(table.replace(identifier=f"{table.identifier}${wanted}"))
            try:
                with self.driver.translating():
                    rows = list(self.driver.client.list_rows(partition, fields, max_results=1, retry=self.driver.retry))
            except DatabaseError:  # as under a row access policy
                return None
            if rows:
                return wanted if rows[0][0] and rows[0][0].strftime(ID_FORMATS[grain]) == wanted else None
            until = datetime.strptime(wanted, ID_FORMATS[grain]) - timedelta(seconds=1)
        return None

    def _last_partition(self, table: Relation, grain: str, until: datetime) -> str | None:
        """It costs the least that a query can: https://cloud.google.com/bigquery/docs/information-schema-partitions"""
        ((latest,),) = self.query(
            f"select max(partition_id) from {table.information_schema('PARTITIONS').render()}\n"
            f"where table_name = {self.text(table.identifier)} and total_rows > 0\n"
            f"and partition_id <= '{until.strftime(ID_FORMATS[grain])}'"  # which __NULL__ is not
        )
        return str(latest) if latest else None

    def is_laid_out_as(
        self, relation: Relation, wanted: Partitioning | None, cluster_by: str | list[str] | None
    ) -> bool:
        """Whether it is absent, or partitioned and clustered so. Only a table that is alike can replace another."""
        if (table := self.find(relation)) is None:
            return True
        by_time, by_range = table.time_partitioning, table.range_partitioning
        if wanted and by_time:
            is_partitioned_so = wanted.is_by(by_time.field or "") and by_time.type_.lower() == wanted.granularity
        elif wanted and by_range:
            bounds = {key: getattr(by_range.range_, key) for key in ("start", "end", "interval")}
            is_partitioned_so = wanted.is_by(by_range.field) and bounds == wanted.range
        else:
            is_partitioned_so = not (wanted or by_time or by_range)
        clusters = ",".join(as_list(cluster_by)).replace(" ", "").replace("`", "").lower()
        return is_partitioned_so and clusters == ",".join(table.clustering_fields or []).lower()

    def is_defined_as(self, materialized_view: Relation, sql: str) -> bool:
        stored = self.table(materialized_view).mview_query or ""
        return _canonical(stored) == _canonical(sql)

    def changed_options(self, materialized_view: Relation, wanted: Json) -> Json:
        """The options that a materialized view must be given to have just those that are wanted. None unsets one.

        https://cloud.google.com/bigquery/docs/materialized-views-manage#alter
        """
        view, interval = self.table(materialized_view), "refresh_interval_minutes"
        key = view.encryption_configuration.kms_key_name if view.encryption_configuration else None
        refreshes = str(wanted.get("enable_refresh")).lower() != "false"
        minutes = float(wanted.get(interval, _USUAL_REFRESH_MINUTES))
        staleness = wanted.get("max_staleness")
        if staleness and view.max_staleness:  # the API has an interval's own text
            staleness = self.query(f"select cast({staleness} as string)")[0][0]
        stored_minutes = view.mview_refresh_interval / timedelta(minutes=1) if view.mview_refresh_interval else None
        is_same = {
            "enable_refresh": refreshes == (view.mview_enable_refresh is not False),
            interval: not refreshes or minutes == (stored_minutes or _USUAL_REFRESH_MINUTES),
            "max_staleness": staleness == view.max_staleness,
            "labels": dict(wanted.get("labels", [])) == view.labels,
            "tags": dict(wanted.get("tags", [])) == (view.resource_tags or {}),
            # Without the config, a key may be the dataset's default.
            "kms_key_name": wanted.get("kms_key_name") in (None, key and self.text(key)),
        }
        wanted = {"enable_refresh": True, interval: minutes} | wanted
        return {name: wanted.get(name) for name, same in is_same.items() if not same}

    def location_of(self, schema: Relation) -> str:
        with self.driver.translating():
            return str(self.driver.client.get_dataset(self.dataset(schema), self.driver.retry).location)

    def view_sql(self, view: Relation) -> str:
        return str(self.table(view).view_query)

    def comments(self, relation: Relation) -> dict[str, str | None]:
        table = self.find(relation)
        return {table.table_id: table.description} if table else {}

    def grants(self, relation: Relation) -> Grants:
        with self.driver.translating():
            table = self.reference(relation)
            policy = self.driver.client.get_iam_policy(table, retry=self.driver.retry)
        return {binding["role"]: sorted(binding["members"]) for binding in policy.bindings}
