"""Incremental models and snapshots in one statement.

Reading staged rows again is billed. So a dry run, which is free, shows whether the query's columns fit the table, and
the statement checks the rows itself with ERROR(), which undoes it. Whatever needs more than that is staged as usual.

https://cloud.google.com/bigquery/docs/reference/standard-sql/dml-syntax#on-demand-query-size-calculation
https://cloud.google.com/bigquery/docs/reference/standard-sql/debugging_functions#error
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from sqlmill.builtins.adapters.bigquery.strategies import strategy_sql
from sqlmill.builtins.contracts import is_enforced
from sqlmill.builtins.incremental_sql import find_column, key_parts, qualify
from sqlmill.builtins.materializations import snapshot, unstaged
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.column_types import family
from sqlmill.builtins.materializations.incremental import starts_afresh, unique_key
from sqlmill.builtins.materializations.new_rows import DUPLICATES
from sqlmill.builtins.steps import SCHEMA_CHANGES, SNAPSHOT_CHANGES
from sqlmill.context.adapter import check_snapshot_columns
from sqlmill.context.event_time import between
from sqlmill.context.scope import Scope
from sqlmill.engines.bigquery.ddl import buildable
from sqlmill.engines.bigquery.partitions import Partitioning
from sqlmill.errors import DatabaseError, DataError
from sqlmill.graph.nodes import Json

# The mark is in two parts, so that an error which quotes the SQL does not have it.
_ERROR, _MARKED = "error(concat('sqlmill', ' refuses: ', {}))", re.compile(r"sqlmill refuses: (.*)", re.S)
_MUST_STAGE = "these rows must be staged"
_STAGE = _ERROR.format(f"'{_MUST_STAGE}'")
_MERGE_STEPS = ("bq_generate_incremental_build_sql", "bq_generate_incremental_merge_build_sql")
_READS_TABLES = re.compile(r"\b(from|call)\b", re.I)


def materialization_incremental_bigquery(scope: Scope) -> object:
    scope.call("dbt_bigquery_validate_get_incremental_strategy", scope.config)
    return scope.call("dbt.materialization_incremental_default", _write_incremental)


def materialization_snapshot_bigquery(scope: Scope) -> object:
    return scope.call("dbt.materialization_snapshot_default", _write_snapshot)


def _null_cases(parts: dict[int, str]) -> str:
    return "".join(
        f"\n  when ({part}) is null then error(concat('{unstaged.NULL_KEY}', '{number}'))"
        for number, part in parts.items()
    )


def _with_unique_key(scope: Scope, sql: str, key: Sequence[str], not_null: dict[int, str] | None = None) -> str:
    """A query's rows, or a failure if they repeat a key or have a null in one of the given parts."""
    text, count = scope.dialect.text, f"count(*) over (partition by {', '.join(map(scope.dialect.comparable, key))})"
    values = ", ', ', ".join(f"{text(f'{part} = ')}, trim(to_json_string({part}), '\"')" for part in key)
    message = f"format({text(DUPLICATES.format(count='%d', values='%s'))}, {count}, concat({values}))"
    cases = f"when {count} > 1 then {_ERROR.format(message)}{_null_cases(not_null or {})}"
    return f"select * from (\n{sql}\n)\nqualify case {cases} else true end"


def _checked(build: Build, sql: str, not_null: dict[int, str] | None = None) -> str | None:
    """The query with its checks, unless only staged rows can be checked."""
    scope = build.scope
    if key := unique_key(build):
        return _with_unique_key(scope, sql, key, not_null)
    if scope.batch is None:
        return sql
    time = build.config["event_time"]
    # As a filter, this might be tried before the query's own. Even here no order is promised, so staging decides.
    checked = f"if({between(scope.dialect, time, *scope.batch.span)}, {time}, {_STAGE})"
    return f"select * replace ({checked} as {time}) from (\n{sql}\n)" if re.fullmatch(r"`?\w+`?", time) else None


def _is_written(write: Callable[[], object]) -> bool:
    """False if the statement asked for staging."""
    try:
        write()
    except DatabaseError as error:
        if not (marked := _MARKED.search(error.message)):
            raise
        if not marked[1].startswith(_MUST_STAGE):
            raise DataError(marked[1]) from None
        return False
    return True


def _can_describe(build: Build) -> bool:
    """A header runs again when the query is described."""
    return not (_READS_TABLES.search(build.config.get("sql_header") or "") or unstaged.awaits_rename(build))


def _write_incremental(build: Build, sql: str) -> bool:
    scope, partitioning = build.scope, buildable(Partitioning.of(build.config))
    if scope.batch and partitioning:  # as in dbt, since looking for a key in other batches would read them all
        build.config = build.config | {"unique_key": None}
    if (rows := _checked(build, sql)) is None:
        return False
    if starts_afresh(build):
        return _is_written(lambda: build.replace(lambda new: scope.call("get_create_table_as_sql", False, new, rows)))
    if unstaged.awaits_rename(build):
        return False

    def write() -> None:
        if not _write_unstaged(build, sql):
            unstaged.write_checked(build, rows, lambda parts: f"case{_null_cases(parts)} else true end", _MERGE_STEPS)

    return _is_written(write)


def _write_unstaged(build: Build, sql: str) -> bool:
    scope, strategy = build.scope, _unstaged_strategy(build)
    if not (strategy and _can_describe(build)):
        return False
    catalog = build.connection.catalog
    if not (columns := unstaged.columns_to_write(build, catalog.columns(build.target), catalog.describe(sql))):
        return False
    if is_enforced(scope):
        scope.call("get_assert_columns_equivalent", sql)
    arguments = {"target_relation": build.target, "unique_key": build.config["unique_key"], "dest_columns": columns}
    arguments["incremental_predicates"] = build.config.get("predicates") or build.config.get("incremental_predicates")
    unstaged.matching_nulls(
        build, lambda plain: build.run_main(strategy_sql(scope, strategy, arguments, _checked(build, sql, plain)))
    )
    return True


def _unstaged_strategy(build: Build) -> str | None:
    scope, strategy = build.scope, build.config["incremental_strategy"] or "default"
    if build.only_adds or (scope.batch and (scope.batch.catches_up or build.config["unique_key"])):
        return None
    lists_partitions = strategy == "insert_overwrite" and build.config.get("partitions")  # else only the rows tell
    if strategy not in ("default", "merge", "microbatch") and not lists_partitions:
        return None
    name = "merge" if strategy == "default" else strategy
    takes_table = (f"get_incremental_{strategy}_sql", f"get_incremental_{name}_sql", "process_schema_changes")
    return None if scope.follows(*takes_table, *SCHEMA_CHANGES) else name


def _write_snapshot(build: Build, sql: str) -> bool:
    scope, catalog = build.scope, build.connection.catalog
    if not _can_describe(build) or (build.existing and scope.follows(*SNAPSHOT_CHANGES)):
        return False
    choose = scope.call("strategy_dispatch", build.config["strategy"])
    strategy = choose(scope.lookup("model"), snapshot.STORED, snapshot.INCOMING, build.config, bool(build.existing))
    key = key_parts(strategy["unique_key"])
    rows = _with_unique_key(scope, sql, key)
    if not build.existing:
        versions = scope.call("build_snapshot_table", strategy, rows)
        return _is_written(lambda: build.replace(lambda new: scope.call("create_table_as", False, new, versions)))
    stored, columns = catalog.columns(build.target), catalog.describe(sql)
    table = snapshot.SnapshotTable(build, strategy, f"(\n{rows}\n)", columns)
    check_snapshot_columns(stored, table.names, table.marks_deleted)
    start = find_column(stored, table.names["dbt_valid_from"])
    if start is None or not unstaged.snapshot_fits(table, stored):
        return False
    if build.config["strategy"] == "timestamp" and not scope.follows("snapshot_timestamp_strategy"):
        table.strategy = _by_times_alone(table)
    scope.null_keys = set(key)
    changes = f"(\n{table.changes(stored, start.sql_type)}\n)"
    if family(start) == "time":
        changes = f"(select * from {changes} where if({unstaged.has_forgotten_open_end(table)}, {_STAGE}, true))"
    return _is_written(lambda: table.write(changes, stored))


def _by_times_alone(table: snapshot.SnapshotTable) -> Json:
    """Where a time is null the strategy compares every column, for which all of the stored ones are billed."""
    old = f"{snapshot.STORED}.{table.names['dbt_updated_at']}"
    new = qualify(table.strategy["updated_at"], snapshot.INCOMING, table.columns)
    is_unknown = f"{snapshot.STORED}.dbt_is_present is not null and ({old} is null or {new} is null)"
    return table.strategy | {"row_changed": f"if({is_unknown}, {_STAGE}, {old} < {new})"}
