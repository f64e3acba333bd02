"""One batch of a microbatch model."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct


class Batch(Struct, frozen=True):
    id: str
    span: tuple[datetime, datetime]
    replaces_table: bool
    shares_transaction: bool = False  # with the next batch
    catches_up: bool = False  # it is earlier than a run usually starts, so it only adds rows
    backfills_until: datetime | None = None

    def for_templates(self) -> dict[str, object]:
        """`model.batch`, with dbt's fields."""
        return {"id": self.id, "event_time_start": self.span[0], "event_time_end": self.span[1]}
