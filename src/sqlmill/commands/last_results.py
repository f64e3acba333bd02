"""Each node's latest result, gathered over runs, since every command replaces run_results.json."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from sqlmill.files import write_atomically
from sqlmill.graph.nodes import Json

_FILE = "last_results.json"
_RUNS = ("build", "run", "test", "seed", "snapshot", "retry", "clone")  # `compile` succeeds without running


class _Timing(Struct, gc=False):
    completed_at: str | None = None


class _Result(Struct, gc=False):
    """Messages are left out, as they quote rows."""

    unique_id: str
    status: str
    execution_time: float | None = None
    failures: int | None = None
    timing: list[_Timing] = []


class _Metadata(Struct):
    generated_at: str = ""


class _Arguments(Struct):
    which: str = ""


class _Results(Struct):
    """The part of run_results.json that is kept."""

    metadata: _Metadata
    results: list[_Result]
    args: _Arguments
    elapsed_time: float | None = None
    target: str | None = None


def _read(file: Path) -> _Results | None:
    """They only inform the site, so a missing or damaged file gives none."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=_Results)
    return None


def gather_results(folder: Path, target: str) -> Json | None:
    """Add the folder's run_results.json to the results kept there, and return these in the same form."""
    kept, newest = _read(folder / _FILE), _read(folder / "run_results.json")
    is_seen = kept and newest and kept.metadata == newest.metadata
    if newest and newest.args.which in _RUNS and not is_seen:
        earlier = kept.results if kept and kept.target == target else []
        for result in newest.results:
            result.timing = result.timing[-1:] or [_Timing(newest.metadata.generated_at)]
        newest.results = list({result.unique_id: result for result in [*earlier, *newest.results]}.values())
        newest.target, kept = target, newest
        write_atomically(folder / _FILE, msgspec.json.encode(kept))
    # Results from another target say nothing of this one's tables.
    return msgspec.to_builtins(kept) if kept and kept.target == target else None
