"""Changing rows on BigQuery."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.engines.bigquery.ddl import Partitioning
from sqlmill.engines.ddl import as_list
from sqlmill.engines.writer import INCOMING, STORED, Removal, Rows, Writer, all_of
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json

BEGIN = "begin transaction;"


class BigQueryWriter(Writer):
    def together(self, statements: Sequence[str]) -> str:
        """A script that fails rolls back its transaction."""
        return f"{BEGIN}\n{super().together(statements)};\ncommit transaction"

    def _any_partition(self, alias: str = STORED) -> str:
        """A key can be in any partition, and a table may insist on being told so."""
        config = self.connection.config
        partitioning = Partitioning.of(config) if config.get("require_partition_filter") else None
        field = partitioning and f"{alias}.{partitioning.field}"
        return f"{field} is null or {field} is not null" if field else ""

    def _after_header(self, sql: str) -> str:
        """Predicates and partitions may use what the model's sql_header declares, and each job starts afresh."""
        config = self.connection.config
        is_needed = any(config.get(key) for key in ("incremental_predicates", "predicates", "partitions"))
        return f"{config['sql_header'].strip()}\n{sql}" if is_needed and config.get("sql_header") else sql

    def merge(self, rows: Rows, condition: str, updated: Sequence[str]) -> str:
        return self._after_header(super().merge(rows, all_of([condition, self._any_partition()]), updated))

    def delete_insert(self, rows: Rows, removal: Removal) -> str:
        predicates = [*removal.predicates, self._any_partition(removal.alias)]
        return self._after_header(super().delete_insert(rows, removal._replace(predicates=predicates)))

    def insert_overwrite(self, rows: Rows, config: Json) -> str:
        """https://docs.getdbt.com/reference/resource-configs/bigquery-configs#the-insert_overwrite-strategy"""
        partitioning = Partitioning.of(config)
        if partitioning is None:
            raise SqlmillError("The insert_overwrite strategy needs 'partition_by' on BigQuery.")
        stored = partitioning.start_of(f"{STORED}.{partitioning.field}")
        starts, has_null = as_list(config.get("partitions")), False
        if not starts:  # BigQuery skips the other partitions only if it is given these as constants
            start = self.dialect.cast(partitioning.start_of(partitioning.field), "string")
            found = [text for (text,) in self.connection.query(f"select distinct {start} from {rows.source}")]
            kind, has_null = "" if partitioning.range else f"{partitioning.data_type} ", None in found
            starts = [kind + self.dialect.text(text) if kind else text for text in sorted(filter(None, found))]
        tests = [f"{stored} in ({', '.join(starts)})"] if starts else []
        tests += [f"{STORED}.{partitioning.field} is null"] if has_null else []
        is_replaced = all_of([" or ".join(tests) or "false", "" if tests else self._any_partition()])
        return self._after_header(
            f"merge into {rows.target} as {STORED}\nusing {rows.source} as {INCOMING}\non false\n"
            f"when not matched by source and {is_replaced} then delete\n"
            f"when not matched then insert ({rows.names()}) values ({rows.names(f'{INCOMING}.')})"
        )
