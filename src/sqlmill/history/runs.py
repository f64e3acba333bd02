"""What is kept of a run. Messages, SQL and arguments are left out, as they can hold rows and secrets."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from sqlmill.graph.nodes import Json

COMMANDS = ("build", "run", "test", "seed", "snapshot", "retry", "clone")  # `compile` succeeds without running
CHECK = "freshness"
_FLAGS = ("empty", "sample", "full_refresh")
_THOUSAND_YEARS = 1000 * 365 * 86400


class NodeRun(Struct, omit_defaults=True, gc=False):
    """One node's part in a run. It has no `started_at` if it was skipped before it began."""

    status: str
    finished_at: datetime
    started_at: datetime | None = None
    seconds: float | None = None
    thread: str | None = None
    rows: int | None = None  # those that it wrote
    bytes_billed: int | None = None
    failures: int | None = None
    age: float | None = None  # of a source's newest row, in seconds
    code: str | None = None  # its digest at the time
    built_at: datetime | None = None  # only in a latest result that built nothing: `last_built` of the one before

    @property
    def last_built(self) -> datetime | None:
        """When its last build began. Under --test-first, a build ends only after its own tests."""
        is_build = self.status in ("success", "partial success")
        return (self.started_at or self.finished_at) if is_build else self.built_at


class Run(Struct, omit_defaults=True):
    invocation_id: str
    command: str
    finished_at: datetime
    seconds: float
    flags: list[str] = []  # those that make its times unlike a usual run's: empty, sample and full_refresh
    results: dict[str, NodeRun] = {}  # by unique_id
    stopped: bool = False  # an error or a kill ended it early, and `results` has only the nodes that it finished

    @property
    def started_at(self) -> datetime:
        return self.finished_at - timedelta(seconds=self.seconds)


class _Timing(Struct, gc=False):
    started_at: datetime | None = None
    completed_at: datetime | None = None


class _Result(Struct, gc=False):
    unique_id: str
    status: str
    execution_time: float | None = None
    thread_id: str | None = None
    failures: int | None = None
    timing: list[_Timing] = []
    adapter_response: Json = {}
    max_loaded_at_time_ago_in_s: float | None = None


class _Metadata(Struct):
    generated_at: datetime
    invocation_id: str | None = None


class _RunResults(Struct):
    metadata: _Metadata
    results: list[_Result]
    args: Json = {}
    elapsed_time: float = 0.0


def run_in(artifact: Json, command: str = "run") -> Run | None:
    """The run that a run_results.json or sources.json describes, be it dbt's or ours.

    `command` stands in if it names none. None: it is damaged, or nothing was run.
    """
    try:
        given = msgspec.convert(artifact, _RunResults, from_attributes=True)
    except msgspec.ValidationError:
        return None
    if (command := given.args.get("which", command)) not in (*COMMANDS, CHECK) or not given.results:
        return None
    end, flags = given.metadata.generated_at.astimezone(UTC), [flag for flag in _FLAGS if given.args.get(flag)]
    results = {result.unique_id: _node_run(result, end) for result in given.results}
    return Run(given.metadata.invocation_id or "", command, end, given.elapsed_time, flags, results)


def _node_run(result: _Result, end: datetime) -> NodeRun:
    response, timing = result.adapter_response, result.timing or [_Timing()]
    is_test = result.unique_id.startswith(("test.", "unit_test."))
    return NodeRun(
        result.status,
        timing[-1].completed_at or end,
        timing[0].started_at,
        result.execution_time,
        result.thread_id,
        None if is_test else _count(response.get("rows_affected")),
        _count(response.get("bytes_billed")),
        result.failures,
        _age(result.max_loaded_at_time_ago_in_s),
    )


def _age(seconds: float | None) -> float | None:
    """More than two digits would give back the newest row's timestamp. dbt dates an empty source to the year 1."""
    return None if seconds is None or seconds > _THOUSAND_YEARS else float(f"{seconds:.2g}")


def _count(value: object) -> int | None:
    """A custom materialization can report anything, and PostgreSQL gives -1 for no count."""
    return value if type(value) is int and 0 <= value < 1 << 63 else None
