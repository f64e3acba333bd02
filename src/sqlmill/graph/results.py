"""What became of a node in a run."""

from __future__ import annotations

from datetime import UTC, datetime

from msgspec import Struct

from sqlmill.errors import Cancelled, SqlmillError
from sqlmill.graph.nodes import Json, Node

FAILED = frozenset({"error", "fail", "runtime error", "partial success"})
_COSTS = ("bytes_billed", "bytes_processed", "slot_ms")


def now() -> datetime:
    return datetime.now(UTC)


class Timing(Struct, gc=False):
    name: str
    started_at: datetime
    completed_at: datetime


class Rows(Struct):
    """A query's answer."""

    columns: list[str] = []
    rows: list[tuple[object, ...]] = []


class Result(Struct, kw_only=True):
    node: Node
    status: str  # dbt's words: success, error, skipped, pass, fail, warn, no-op, reused, partial success, runtime error
    message: str | None = None
    failures: int | None = None
    execution_time: float = 0.0
    timing: list[Timing] = []
    thread_id: str = "main"
    adapter_response: Json = {}
    batch_results: Json | None = None
    error: SqlmillError | None = None
    preview: Rows | None = None  # `show`'s rows, or the first that failed a test. No artifact holds them.
    stored_failures: str | None = None  # the relation that holds the rows that failed a test
    unpublished: list[str] = []  # the nodes whose new rows the test read under --test-first, and which were discarded
    freshness: Json | None = None
    blocked_by: Node | None = None
    jobs: list[Json] = []  # all that the node was billed for

    @property
    def failed(self) -> bool:
        return self.status in FAILED

    @property
    def was_cancelled(self) -> bool:
        """Its status is that of an error, as in dbt."""
        return isinstance(self.error, Cancelled)

    @property
    def reason(self) -> str | None:
        """Why `--reuse` built it, or left it although its inputs have changed."""
        reason: str | None = self.adapter_response.get("reuse_reason")
        return reason

    def add_jobs(self, jobs: list[Json]) -> None:
        """`adapter_response` names the main job, or else the last, and sums the costs of all, hooks and guards too."""
        self.jobs = self.jobs + jobs
        if self.jobs:
            sums = {key: sum(job.get(key) or 0 for job in self.jobs) for key in _COSTS}
            ids = [job["job_id"] for job in self.jobs]
            self.adapter_response = self.jobs[-1] | self.adapter_response | sums | {"job_ids": ids}
