"""A snapshot's strategy, checked and where need be corrected, before a hosted adapter's materialization follows it."""

from __future__ import annotations

from sqlmill.builtins.incremental_sql import find_column, key_parts, qualify
from sqlmill.builtins.materializations.new_rows import shown_key
from sqlmill.builtins.materializations.snapshot import SnapshotTable
from sqlmill.context.adapter import check_snapshot_columns
from sqlmill.context.macro_scope import Macro
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.extras import extra_among
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Json
from sqlmill.run.hosted.rows import NewRows

STORED, INCOMING = "snapshotted_data", "source_data"


def checked_strategy(
    rows: NewRows, strategy: Json, stored: list[Column], incoming: list[Column], matches_nulls: bool
) -> Json:
    """`stored` is empty for a table's first build."""
    table = SnapshotTable(rows.build, strategy, rows.name, incoming)
    parts, time = key_parts(strategy["unique_key"]), rows.scope.settings.get("updated_at")
    if strategy["updated_at"] != time:
        time = None  # its versions start when they are written
    if stored:
        check_snapshot_columns(stored, table.names, table.marks_deleted)
        table.refuse_forgotten_open_end()
    column = find_column(stored, time) if time else None
    held = _records(rows, table, parts, column)
    if not _needs_care(rows, parts, time, held if stored else None):
        return strategy
    current = f"(select * from {rows.target} as held where {table.is_current('held')}) as present"
    rows.check_keys(parts, True, current if stored and not matches_nulls else None)
    if stored:
        _refuse_to_multiply_versions(rows, strategy, table.is_current("held"), stored)
    if not time:
        return strategy
    same = " and ".join(f"dbt_held_{number} = {part}" for number, part in enumerate(parts))
    irregular = f"select 1 as found from {rows.name} where ({time}) is null"
    if stored and not rows.first(irregular):
        irregular = f"select 1 as found from {rows.name} join {held} on {same}\n"
        irregular += f"where dbt_held_oddly = 1 or dbt_held_until > {time}"
    if not rows.first(irregular):
        return strategy
    if stored and (extra := extra_among(rows.scope.engine.dispatch_prefixes)) and not extra.corrects_snapshots:
        raise DataError(
            f"A row's {time} is null, or earlier than its record's last change, so the adapter would store versions "
            "that overlap, or miss a change. Nothing was written. Give such rows a later time in the query."
        )
    is_late = f" or exists (select 1 from {held} where {same} and dbt_held_until > {time})" if stored else ""
    moment = f"case when ({time}) is null{is_late} then {rows.scope.call('snapshot_get_time')} else {time} end"
    corrected = {"updated_at": moment, "scd_id": rows.scope.call("snapshot_hash_arguments", [*parts, moment])}
    if column and rows.scope.settings["strategy"] == "timestamp":
        corrected["row_changed"] = _changed(rows, column, stored, incoming)
    return strategy | corrected


def _records(rows: NewRows, table: SnapshotTable, parts: list[str], time: Column | None) -> str:
    """One row for each stored key."""
    start, end, is_current = table.names["dbt_valid_from"], table.names["dbt_valid_to"], table.is_current("held")
    is_odd = f"{start} is null" + (f" or {time.quoted} is null or {time.quoted} <> {start}" if time else "")
    columns = [
        *(f"{part} as dbt_held_{number}" for number, part in enumerate(parts)),
        # When the record was last added to. A version that starts earlier would overlap it.
        f"max(case when {is_current} then {start} else {end} end) as dbt_held_until",
        f"max(case when {is_current} and ({is_odd}) then 1 else 0 end) as dbt_held_oddly",
        f"sum(case when {is_current} then 1 else 0 end) as dbt_held_versions",
    ]
    return f"(select {', '.join(columns)} from {rows.target} as held group by {', '.join(parts)}) as records"


def _needs_care(rows: NewRows, parts: list[str], time: str | None, held: str | None) -> bool:
    """Whether any check could find something. Each would run the query again, and this runs it once."""
    columns = [*(f"{part} as dbt_key_{number}" for number, part in enumerate(parts)), "count(*) as dbt_rows"]
    signs, joined = ["dbt_rows > 1"], ""
    if time:
        columns += [f"min({time}) as dbt_time", f"count({time}) as dbt_times"]
        signs.append("dbt_times = 0")
    if held:
        joined = f"left join {held} on " + " and ".join(f"dbt_held_{n} = dbt_key_{n}" for n in range(len(parts)))
        signs += [*(f"dbt_key_{number} is null" for number in range(len(parts))), "dbt_held_versions > 1"]
        signs += ["dbt_held_oddly = 1", "dbt_held_until > dbt_time"] if time else []
    keys = f"(select {', '.join(columns)} from {rows.name} group by {', '.join(parts)}) as dbt_keys"
    return rows.first(f"select 1 as found from {keys}\n{joined}\nwhere {' or '.join(signs)}") is not None


def _refuse_to_multiply_versions(rows: NewRows, strategy: Json, is_current: str, stored: list[Column]) -> None:
    parts = key_parts(strategy["unique_key"])
    counted = (
        f"select held.*, count(*) over (partition by {', '.join(parts)}) as dbt_versions from {rows.target} as held"
    )
    old, new = ([qualify(part, side, stored) for part in parts] for side in (STORED, INCOMING))
    if found := rows.first(
        f"select {', '.join(new)} from {rows.name} as {INCOMING}\n"
        f"join ({counted} where {is_current}) as {STORED} on {' and '.join(map('{} = {}'.format, old, new))}\n"
        f"where dbt_versions > 1 and ({strategy['row_changed']})"
    ):
        raise DataError(
            f"The snapshot has several current versions with {shown_key(parts, found)}, and the adapter would add a "
            "new one for each. Nothing was written. End or delete all but one of them."
        )


def _changed(rows: NewRows, time: Column, stored: list[Column], incoming: list[Column]) -> str:
    """A version's start may not be its row's own time, so those times are compared. If one is null, the values are."""
    dialect = rows.dialect
    old, new = (qualify(time.quoted, side, stored) for side in (STORED, INCOMING))
    pairs = [
        (dialect.comparable(f"{STORED}.{c.quoted}"), dialect.comparable(f"{INCOMING}.{c.quoted}"))
        for c in incoming
        if find_column(stored, c.name)
    ]
    differs = " or ".join(f"not {dialect.equals(*pair)}" for pair in pairs)
    return f"({old} < {new} or (({old} is null or {new} is null) and ({differs})))"


def checked_staging_sql(scope: Scope, macro: Macro, *args: object, **kwargs: object) -> str:
    """An adapter's own query for the changes may be older than some configs, and pass over them."""
    sql, config = str(macro(*args, **kwargs)), scope.settings
    signs = {"dbt_valid_to_current": config.get("dbt_valid_to_current")}
    if config.get("hard_deletes") == "new_record":
        signs["hard_deletes: new_record"] = scope.call("get_snapshot_table_column_names")["dbt_is_deleted"]
    for name, sign in signs.items():
        if sign and sign not in sql:
            raise DataError(f"The adapter's snapshots do not follow {name}. Nothing was written.")
    return sql
