"""Reading artifacts, whether dbt or sqlmill wrote them."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec

from sqlmill.errors import UsageError
from sqlmill.graph.nodes import Json


def read_artifact(path: Path) -> Json | None:
    """None if there is no such file."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Json)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"This artifact cannot be read: {error}.", str(path)) from None


class _Timed(msgspec.Struct):
    unique_id: str
    status: str
    execution_time: float


class _TimedRun(msgspec.Struct):
    results: list[_Timed]


def last_timings(run_results: Path) -> dict[str, float]:
    """They only guide the order of a run, so a missing or damaged file gives none."""
    with suppress(OSError, msgspec.DecodeError):
        rows = msgspec.json.decode(run_results.read_bytes(), type=_TimedRun).results
        return {row.unique_id: row.execution_time for row in rows if row.status != "skipped"}
    return {}
