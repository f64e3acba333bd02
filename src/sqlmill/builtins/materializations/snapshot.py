"""Snapshots. The table's form is dbt's, so either tool can carry on the other's history."""

from __future__ import annotations

import re

from sqlmill.builtins.incremental_sql import find_column, key_match, key_parts, qualify
from sqlmill.builtins.materializations.build import Build, Shortcut
from sqlmill.builtins.materializations.column_types import fit_column
from sqlmill.builtins.materializations.new_rows import inspect_keys, refuse_lookalike_keys
from sqlmill.builtins.materializations.renames import check_renames, confirm_renames, rename_declared_columns
from sqlmill.builtins.steps import SNAPSHOT_CHANGES, SNAPSHOT_TIMES
from sqlmill.context.adapter import check_snapshot_columns
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Sql
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import Versions
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Json

# A custom strategy's SQL names the two sides by these aliases.
STORED, INCOMING = "snapshotted_data", "source_data"
_STAGING_ONLY = re.compile(r"dbt_change_type|dbt_unique_key(_\d+)?", re.I)


def materialization_snapshot_default(scope: Scope, shortcut: Shortcut | None = None) -> Json:
    with Build(scope, "table") as build:
        sql, exists = scope.lookup("sql"), build.existing is not None
        if build.existing and not build.existing.is_table:
            raise DataError(f"{build.target} is a {build.existing.type}, and a snapshot needs a table. Drop it first.")
        if shortcut and not scope.follows(*SNAPSHOT_TIMES) and shortcut(build, sql):
            return build.result
        renamed = rename_declared_columns(build.connection, build.node, build.target) if exists else {}
        choose = scope.call("strategy_dispatch", build.config["strategy"])
        with build.staged(sql) as rows:
            scope.values["sql"] = f"select * from {rows}"
            confirm_renames(build, renamed, scope.values["sql"])
            strategy = choose(scope.lookup("model"), STORED, INCOMING, build.config, exists)
            inspect_keys(build, rows, strategy["unique_key"], must_be_unique=True)
            table = SnapshotTable(build, strategy, rows, build.connection.catalog.columns(rows))
            if scope.follows(*SNAPSHOT_TIMES):
                scope.call("check_time_data_types", table.first_versions())
            if exists:
                refuse_lookalike_keys(build, rows, strategy["unique_key"])
                table.extend(rows)
            else:
                table.start()
    return build.result


class SnapshotTable:
    def __init__(self, build: Build, strategy: Json, rows: Sql, columns: list[Column]) -> None:
        self.build, self.scope, self.connection = build, build.scope, build.connection
        self.strategy, self.rows, self.columns = strategy, rows, columns
        self.names: dict[str, str] = self.scope.call("get_snapshot_table_column_names")
        self.hard_deletes = strategy.get("hard_deletes") or (
            "invalidate" if strategy.get("invalidate_hard_deletes") else "ignore"
        )
        self.marks_deleted = self.hard_deletes == "new_record"
        if build.only_adds:  # a row outside the sample is not gone
            self.hard_deletes = "ignore"
        self.open_end = build.config.get("dbt_valid_to_current")
        self.cast, self.next_year = self.scope.dialect.cast, self.scope.workspace.invocation.started_at.year + 1

    def _now(self, sql_type: str) -> str:
        if self.scope.engine.column.from_description("", sql_type).is_number():  # a counter, with no clock to read
            return f"(select coalesce(max({self.strategy['updated_at']}), 0) from {self.rows})"
        return self.cast(self.scope.call("snapshot_get_time"), sql_type)

    def start(self) -> None:
        if self.scope.follows("build_snapshot_table", "get_dbt_valid_to_current"):
            query = self.scope.call("build_snapshot_table", self.strategy, f"select * from {self.rows}")
        else:
            query = self.first_versions()
        self.build.replace(lambda table: self.connection.ddl.create_table(table, query, self.build.config))

    def first_versions(self) -> str:
        names, updated_at = self.names, self.strategy["updated_at"]
        time_type = self.connection.catalog.describe(f"select {updated_at} as moment from {self.rows}")[0].sql_type
        added = [
            f"{self.strategy['scd_id']} as {names['dbt_scd_id']}",
            f"{updated_at} as {names['dbt_updated_at']}",
            f"coalesce({updated_at}, {self._now(time_type)}) as {names['dbt_valid_from']}",
            self.open_end_column(self.cast("null", time_type)),
        ]
        if self.marks_deleted:
            added.append(f"'False' as {names['dbt_is_deleted']}")
        return f"select *, {', '.join(added)}\nfrom {self.rows}"

    def open_end_column(self, moment: str) -> str:
        """A current version's dbt_valid_to, with the type of `moment`."""
        if self.scope.follows("get_dbt_valid_to_current"):
            return str(self.scope.call("get_dbt_valid_to_current", self.strategy, self.names))
        return f"coalesce({moment}, {self.open_end or 'null'}) as {self.names['dbt_valid_to']}"

    def extend(self, rows: Relation) -> None:
        stored = self._reconcile_columns(rows)
        valid_from = find_column(stored, self.names["dbt_valid_from"])
        assert valid_from is not None
        self.refuse_forgotten_open_end()
        if self.scope.follows(*SNAPSHOT_CHANGES):
            self._extend_by_steps()
            return
        with self.build.staged(self.changes(stored, valid_from.sql_type), with_model_settings=False) as changes:
            self.write(changes, stored)

    def write(self, changes: Sql, stored: list[Column]) -> None:
        target, names = self.build.target, self.names
        self.scope.null_keys = None  # a deleted row's key may hold a null that no new row has
        match = key_match(self.scope, self.strategy["unique_key"], stored, STORED, "changes")
        values = {column.quoted: column.quoted for column in self.columns} | {
            names["dbt_scd_id"]: "dbt_change_id",
            names["dbt_updated_at"]: "dbt_change_updated_at",
            names["dbt_valid_from"]: "dbt_change_moment",
            names["dbt_valid_to"]: self.open_end or "null",
        }
        if self.has_deleted_mark(stored):
            values[names["dbt_is_deleted"]] = "case when dbt_change_kind = 'delete' then 'True' else 'False' end"
        versions = Versions(
            target,
            changes,
            STORED,
            ends=f"{match} and {self.is_current(STORED)}",
            end_column=names["dbt_valid_to"],
            end_value="changes.dbt_change_moment",
            values=values,
            begins="true" if self.marks_deleted else "dbt_change_kind <> 'delete'",
        )
        self.build.run_main(self.connection.writer(target).add_versions(versions))

    def _extend_by_steps(self) -> None:
        call, target = self.scope.call, self.build.target
        sparks = "spark_build_snapshot_staging_table"
        stage = sparks if self.scope.follows(sparks) else "build_snapshot_staging_table"
        staging = call(stage, self.strategy, f"select * from {self.rows}", target)
        stored, staged = map(self.connection.catalog.columns, (target, staging))
        columns = [column for column in staged if not _STAGING_ONLY.fullmatch(column.name)]
        if added := [column for column in columns if not find_column(stored, column.name)]:
            call("create_columns", target, added)
        self.build.run_main(call("snapshot_merge_sql", target, staging, [column.quoted for column in columns]))
        call("post_snapshot", staging)

    def _reconcile_columns(self, rows: Relation) -> list[Column]:
        target = self.build.target
        stored = self.connection.catalog.columns(target)
        check_snapshot_columns(stored, self.names, self.marks_deleted)
        check_renames(self.build, stored, self.columns)
        for column in self.columns:
            if old := find_column(stored, column.name):
                fit_column(self.build, old, column, rows, follow_model=False)
        if added := [column for column in self.columns if not find_column(stored, column.name)]:
            self.scope.call("create_columns", target, added)
        stored = self.connection.catalog.columns(target)
        if moment := find_column(self.columns, self.strategy["updated_at"]):
            for key in ("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"):
                old = find_column(stored, self.names[key])
                if old and old.sql_type != moment.sql_type and fit_column(self.build, old, moment, rows, False):
                    stored = self.connection.catalog.columns(target)
        return stored

    def refuse_forgotten_open_end(self) -> None:
        start, end = self.names["dbt_valid_from"], self.names["dbt_valid_to"]
        ended = f"case when not {self.is_current('held')} then {end} end"
        last_start, last_end = self.connection.query(
            f"select max({start}), max({ended}) from {self.build.target} as held"
        )[0]
        if getattr(last_end, "year", 0) > max(getattr(last_start, "year", 0), self.next_year):
            raise DataError(
                f"Stored versions end at {last_end}, as if current. Set dbt_valid_to_current to that, or update them."
            )

    def has_deleted_mark(self, stored: list[Column]) -> bool:
        name = self.names["dbt_is_deleted"]
        return bool(find_column(stored, name)) and not find_column(self.columns, name)

    def is_current(self, alias: str) -> str:
        end = f"{alias}.{self.names['dbt_valid_to']}"
        return f"({end} is null or {end} = {self.open_end})" if self.open_end else f"{end} is null"

    def changes(self, stored: list[Column], time_type: str) -> str:
        """One row for each key that is new, changed or gone, with the moment at which that takes effect."""
        scope, names, strategy, target = self.scope, self.names, self.strategy, self.build.target
        key, now = strategy["unique_key"], self._now(time_type)
        parts = key_parts(key)
        start, end = names["dbt_valid_from"], names["dbt_valid_to"]
        # dbt leaves several current versions of a null or repeated key. The latest stands for all, and all are ended.
        window = f"partition by {', '.join(parts)} order by {start} {scope.dialect.descending}"
        rank = f"row_number() over ({window}) as dbt_is_present"
        ranked = f"select *, {rank} from {target} as held where {self.is_current('held')}"
        current = f"(select * from ({ranked}) as ranked where dbt_is_present = 1) as {STORED}"
        incoming = (
            f"(select *, 1 as dbt_is_present, {self.cast(strategy['updated_at'], time_type)} as dbt_new_updated_at, "
            f"{strategy['scd_id']} as dbt_new_id from {self.rows}) as {INCOMING}"
        )
        keys = ", ".join(f"{part} as key_{number}" for number, part in enumerate(parts))
        closed = f"select {keys}, {end} as dbt_end from {target} as held where not {self.is_current('held')}"
        listed = ", ".join(f"key_{number}" for number in range(len(parts)))
        ended = f"(select {listed}, max(dbt_end) as dbt_last_end from ({closed}) as closed group by {listed}) as ended"
        match_ended = " and ".join(
            scope.dialect.keys_match(f"ended.key_{number}", new, column.sql_type if column else None)
            if part in (scope.null_keys or ())
            else f"ended.key_{number} = {new}"
            for number, part in enumerate(parts)
            for new, column in [(qualify(part, INCOMING, stored), find_column(stored, part))]
        )
        # A version starts at its own time unless that is unknown or before what is recorded: then it starts now.
        floor = f"coalesce({STORED}.{start}, ended.dbt_last_end)"
        is_in_order = f"dbt_new_updated_at is not null and ({floor} is null or dbt_new_updated_at >= {floor})"
        moment = f"case when {is_in_order} then dbt_new_updated_at when {floor} > {now} then {floor} else {now} end"
        was_deleted = f"{STORED}.{names['dbt_is_deleted']} = 'True'" if self.has_deleted_mark(stored) else "false"
        new_keys = [qualify(part, INCOMING, stored) for part in parts]
        instant = scope.call("snapshot_get_time")  # `now` may be only to the second or the day, and ids must differ
        late_id = scope.call("snapshot_hash_arguments", [*new_keys, instant])
        # A row that is computed from a sample may differ for that reason alone.
        is_changed = "false" if self.build.only_adds else f"({strategy['row_changed']}) or {was_deleted}"
        sql = (
            f"select {', '.join(f'{INCOMING}.{column.quoted}' for column in self.columns)},\n"
            "  'insert' as dbt_change_kind,\n"
            f"  case when {is_in_order} then dbt_new_id else {late_id} end as dbt_change_id,\n"
            f"  dbt_new_updated_at as dbt_change_updated_at, {moment} as dbt_change_moment\n"
            f"from {incoming}\nleft join {current} on {key_match(scope, key, stored, STORED, INCOMING)}\n"
            f"left join {ended} on {match_ended}\n"
            f"where {STORED}.dbt_is_present is null or {is_changed}"
        )
        if self.hard_deletes == "ignore":
            return sql
        gone_at = f"case when {STORED}.{start} > {now} then {STORED}.{start} else {now} end"
        gone_id = scope.call("snapshot_hash_arguments", [f"{STORED}.{names['dbt_scd_id']}", instant])
        # Ending a version takes only its key, and an engine may bill for each column that is read.
        read = stored if self.marks_deleted else [each for each in stored if each.name.lower() in str(key).lower()]
        last = [f"{STORED}.{column.quoted}" if find_column(read, column.name) else "null" for column in self.columns]
        return (
            f"{sql}\nunion all\nselect {', '.join(last)}, 'delete',\n"
            f"  {gone_id}, {gone_at}, {gone_at}\n"
            f"from {current}\nleft join {incoming} on {key_match(scope, key, stored, STORED, INCOMING)}\n"
            f"where {INCOMING}.dbt_is_present is null and not coalesce({was_deleted}, false)"
        )
