"""A model's configs as BigQuery's CREATE statements."""

from __future__ import annotations

import re
from typing import NamedTuple

from sqlmill.engines.ddl import AutocommitDdl, as_list
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json

_GRANULARITIES = ("hour", "day", "month", "year")
_LABEL_LENGTH = 63
_SCRATCH_HOURS = 12
MAX_PARTITION = "_dbt_max_partition"
_KEY = re.compile(r"\b(primary key(?: \([^)]*\))?|references \S+ \([^)]*\))(?! not enforced| ?\()", re.I)


class Partitioning(NamedTuple):
    field: str
    data_type: str
    granularity: str
    range: tuple[int, int, int] | None  # start, end and interval

    @classmethod
    def of(cls, config: Json) -> Partitioning | None:
        given = config.get("partition_by")
        if not given:
            return None
        if not isinstance(given, dict) or not given.get("field"):
            raise SqlmillError("'partition_by' takes a mapping, such as {field: created_at, data_type: timestamp}.")
        if given.get("time_ingestion_partitioning"):
            raise SqlmillError(
                "sqlmill does not support 'time_ingestion_partitioning'. Partition by the column itself."
            )
        kind, grain = str(given.get("data_type", "date")).lower(), str(given.get("granularity", "day")).lower()
        if kind not in ("date", "datetime", "timestamp", "int64"):
            raise SqlmillError(f"A partition's data_type is date, datetime, timestamp or int64, not '{kind}'.")
        if grain not in _GRANULARITIES:
            raise SqlmillError(f"A partition's granularity is one of {', '.join(_GRANULARITIES)}, not '{grain}'.")
        if kind != "int64":
            return cls(given["field"], kind, grain, None)
        try:
            start, end, step = (int(given["range"][key]) for key in ("start", "end", "interval"))
        except (KeyError, TypeError, ValueError):
            raise SqlmillError("Partitions by int64 need a 'range' with a start, an end and an interval.") from None
        return cls(given["field"], kind, grain, (start, end, step))

    def clause(self) -> str:
        if self.range:
            return f"range_bucket({self.field}, generate_array({', '.join(map(str, self.range))}))"
        return self.start_of(self.field)

    def start_of(self, value: str) -> str:
        """The first value of the partition that holds `value`. One outside the range stands for itself."""
        if self.range:
            start, end, step = self.range
            return f"if({value} >= {start} and {value} < {end}, {value} - mod({value} - {start}, {step}), {value})"
        is_whole = self.data_type == "date" and self.granularity == "day"
        return value if is_whole else f"{self.data_type}_trunc({value}, {self.granularity})"


def _layout(config: Json) -> str:
    partitioning, clusters = Partitioning.of(config), config.get("cluster_by")
    clauses = f"\npartition by {partitioning.clause()}" if partitioning else ""
    return clauses + (f"\ncluster by {', '.join(as_list(clusters))}" if clusters else "")


def _options(config: Json, dialect: Dialect, is_table: bool) -> str:
    found = {}
    labels = config.get("labels") or {}
    if not isinstance(labels, dict):
        raise SqlmillError("'labels' takes a mapping, such as {team: finance}.")
    if labels := (config.get("meta") or {} if config.get("labels_from_meta") else {}) | labels:
        pairs = (
            ", ".join(dialect.text(str(part)[:_LABEL_LENGTH]) for part in (key, "" if value is None else value))
            for key, value in labels.items()
        )
        found["labels"] = f"[{', '.join(f'({pair})' for pair in pairs)}]"
    if (hours := config.get("hours_to_expiration")) is not None:
        found["expiration_timestamp"] = f"timestamp_add(current_timestamp(), interval {hours} hour)"
    if is_table and config.get("kms_key_name"):
        found["kms_key_name"] = dialect.text(config["kms_key_name"])
    if is_table and config.get("enable_change_history") is not None:
        found["enable_change_history"] = str(config["enable_change_history"]).lower()
    for key in ("require_partition_filter", "partition_expiration_days"):
        if is_table and config.get("partition_by") and config.get(key) is not None:
            found[key] = str(config[key]).lower()
    return f"\noptions ({', '.join(f'{key} = {value}' for key, value in found.items())})" if found else ""


class BigQueryDdl(AutocommitDdl):
    truncate_verb = "truncate table"

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        return f"create or replace table {relation.render()}"

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if not temporary:
            return self.create_constrained_table(relation, "", "", sql, config)
        scratch = {"hours_to_expiration": _SCRATCH_HOURS, "kms_key_name": self.config.get("kms_key_name")}
        head = self.table_head(relation, config) + _options(scratch, self.dialect, True)
        return f"{self._declarations(sql)}{head} as (\n{sql}\n)"

    def _declarations(self, sql: str) -> str:
        """Declare the variable from which, as in dbt, a model reads its table's newest partition."""
        partitioning, table = Partitioning.of(self.config), getattr(self.node, "relation_name", None)
        if MAX_PARTITION not in sql or not partitioning or not table:
            return ""
        newest = f"select max({partitioning.field}) from {table} where {partitioning.field} is not null"
        return f"declare {MAX_PARTITION} {partitioning.data_type} default ({newest});\n"

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        columns = " " + _KEY.sub(r"\1 not enforced", definition) if definition else ""
        clauses = _layout(config) + _options(config, self.dialect, True)
        return f"{self.table_head(relation, config)}{columns}{clauses} as (\n{sql}\n)"

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        return f"create or replace view {relation.render()}{_options(config, self.dialect, False)} as\n{sql}\n"

    def rename(self, relation: Relation, new: Relation) -> str:
        return f"alter table {relation.render()} rename to {new.include(False, False).render()}"

    def grantee(self, name: str) -> str:
        return name

    def _privilege(self, relation: Relation, privilege: str) -> str:
        return f"{relation.quoted(privilege)} on {'view' if relation.is_view else 'table'} {relation.render()}"

    def grant(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"grant {self._privilege(relation, privilege)} to {', '.join(map(self.text, grantees))}"

    def revoke(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"revoke {self._privilege(relation, privilege)} from {', '.join(map(self.text, grantees))}"
