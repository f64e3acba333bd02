"""Choosing the new rows that can go into an incremental table without the loss of a stored one."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from sqlmill.builtins.incremental_sql import find_column, key_match, key_parts, qualify
from sqlmill.context.event_time import between
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.engines.writer import INCOMING, STORED
from sqlmill.run.materializations.frame import Frame
from sqlmill.run.table_copies import fingerprint


def with_new_keys(frame: Frame, rows: Relation, columns: Sequence[Column], is_rival: str = "true") -> str:
    """A query for the new rows whose key no stored row has. Only stored rows that meet `is_rival` count."""
    match = key_match(frame.scope, frame.config["unique_key"], columns, STORED, INCOMING)
    marked = f"(select *, 1 as dbt_is_stored from {frame.target}) as {STORED}"
    return (
        f"select {INCOMING}.* from {rows} as {INCOMING}\n"
        f"left join {marked} on {match} and {is_rival}\nwhere dbt_is_stored is null"
    )


def not_superseded(frame: Frame, rows: Relation, columns: Sequence[Column], since: datetime | None) -> str:
    """A batch's rows, less those that have a stored version from `since` on, or by default one that is no older."""
    dialect, time = frame.scope.dialect, frame.config["event_time"]
    stored, incoming = (qualify(time, side, columns) for side in (STORED, INCOMING))
    if since is None:
        return with_new_keys(frame, rows, columns, f"{stored} >= {incoming}")
    return with_new_keys(frame, rows, columns, f"{dialect.moment(stored)} >= {dialect.timestamp(str(since))}")


def missing_from_batch(frame: Frame, rows: Relation, columns: Sequence[Column]) -> str | None:
    """A query for what the stored batch lacks. None if it can be replaced, as the new rows hold all of the stored.

    Without a key a changed row looks like a new one, so only rows that are later than all stored ones are surely new.
    """
    batch, time, connection = frame.scope.batch, frame.config["event_time"], frame.connection
    assert batch is not None and not key_parts(frame.config["unique_key"])
    span = between(frame.scope.dialect, time, batch["event_time_start"], batch["event_time_end"])
    stored = f"(select * from {frame.target} where {span}) as held"
    if not connection.has_rows(f"select 1 from {stored}"):
        return None
    if all(find_column(columns, column.name) for column in connection.catalog.columns(frame.target)):
        row = fingerprint(connection, frame.target, "held")
        both = f"select {row} as dbt_row, 1 as side from {stored}\nunion all select {row}, -1 from {rows} as held"
        if not connection.has_rows(f"select 1 from (\n{both}\n) as sides group by dbt_row having sum(side) > 0"):
            return None
    last = f"(select max({time}) from {stored})"
    if not frame.missing_rows and connection.has_rows(f"select 1 from {rows} where {time} <= {last}"):
        frame.note(
            f"the stored rows of the batch {batch['event_time_start']:%Y-%m-%d %H:%M} differ from those that the query "
            "gives now, and were kept. To replace them, run it with --event-time-start and --event-time-end."
        )
    return f"select * from {rows} where {time} > {last}"
