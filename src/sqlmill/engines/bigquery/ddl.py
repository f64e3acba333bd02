"""A model's configs as BigQuery's CREATE statements."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlmill.engines.bigquery.options import common_options, materialized_view_options, options_sql, table_options
from sqlmill.engines.bigquery.partitions import Partitioning
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import AutocommitDdl, as_list, kind_word
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import ADAPTER_ADVICE

MAX_PARTITION = "_dbt_max_partition"
_KEY = re.compile(r"\b(primary key(?: \([^)]*\))?|references \S+ \([^)]*\))(?! not enforced| ?\()", re.I)


def cluster_clause(columns: str | Iterable[str] | None) -> str:
    return f"cluster by {', '.join(as_list(columns))}" if columns else ""


def buildable(partitioning: Partitioning | None) -> Partitioning | None:
    if partitioning and partitioning.time_ingestion_partitioning:
        raise SqlmillError(f"sqlmill does not support 'time_ingestion_partitioning'.{ADAPTER_ADVICE}")
    return partitioning


def has_layout(config: Json, temporary: bool) -> bool:
    """A working table is partitioned and clustered only if its partitions are to be copied."""
    return not temporary or bool((partitioning := Partitioning.of(config)) and partitioning.copy_partitions)


def _layout(config: Json) -> list[str]:
    partitioning = buildable(Partitioning.of(config))
    return [partitioning.clause() if partitioning else "", cluster_clause(config.get("cluster_by"))]


def create_sql(relation: Relation, definition: str, clauses: Iterable[object], sql: str) -> str:
    """A table or a view of either kind. `definition` lists a contract's columns."""
    head = f"create or replace {kind_word(relation)} {relation.render()}"
    parts = [head, _KEY.sub(r"\1 not enforced", definition), *(str(each).strip() for each in clauses)]
    text = "\n".join(filter(None, parts))
    return f"{text} as (\n{sql}\n)" if relation.is_table else f"{text} as\n{sql}\n"


class BigQueryDdl(AutocommitDdl):
    truncate_verb = "truncate table"

    @property
    def _description(self) -> str:
        return self.node.description if self.node else ""

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        return f"create or replace table {relation.render()}"

    def create_table(self, relation: Relation, sql: str, config: Json, temporary: bool = False) -> str:
        if not temporary:
            return self.create_constrained_table(relation, "", "", sql, config)
        layout = _layout(config) if has_layout(config, temporary) else []
        options = options_sql(table_options(self.config, "", temporary))  # the node's key and tags protect these rows
        return create_sql(relation.replace(type="table"), "", [*layout, options], sql)

    def create_constrained_table(self, relation: Relation, definition: str, names: str, sql: str, config: Json) -> str:
        options = options_sql(table_options(config, self._description))
        return create_sql(relation.replace(type="table"), definition, [*_layout(config), options], sql)

    def create_empty(self, relation: Relation, columns: Iterable[Column], config: Json) -> str:
        definitions = ", ".join(f"{column.quoted} {column.sql_type}" for column in columns)
        options = options_sql(table_options(config, self._description))
        return "\n".join([f"{self.table_head(relation, config)} ({definitions})", *_layout(config), options])

    def copy(self, relation: Relation, original: Relation, config: Json) -> str:
        """The copy has the original's layout. As in dbt, a seed's options are set afterwards, but for its key."""
        options = table_options(config, self._description)
        key = {name: options.pop(name) for name in ["kms_key_name"] if name in options}
        sql = f"{self.table_head(relation, config)} copy {original.render()} {options_sql(key) if key else ''}"
        return f"{sql};\nalter table {relation.render()} set {options_sql(options)}" if options else sql

    def create_view(self, relation: Relation, sql: str, config: Json) -> str:
        options = options_sql(common_options(config or self.config, self._description))  # a clone is labelled too
        return create_sql(relation.replace(type="view"), "", [options], sql)

    def create_materialized_view(self, relation: Relation, sql: str, config: Json) -> str:
        options = options_sql(materialized_view_options(config, self._description))
        return create_sql(relation.replace(type="materialized_view"), "", [*_layout(config), options], sql)

    def rename(self, relation: Relation, new: Relation) -> str:
        return f"alter table {relation.render()} rename to {new.include(False, False).render()}"

    def grantee(self, name: str) -> str:
        return name

    def _privilege(self, relation: Relation, privilege: str) -> str:
        return f"{relation.quoted(privilege)} on {kind_word(relation)} {relation.render()}"

    def grant(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"grant {self._privilege(relation, privilege)} to {', '.join(map(self.text, grantees))}"

    def revoke(self, relation: Relation, privilege: str, grantees: list[str]) -> str:
        return f"revoke {self._privilege(relation, privilege)} from {', '.join(map(self.text, grantees))}"
