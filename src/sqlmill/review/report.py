"""What a review found. `--output json` is a Report, field for field."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

Value = bool | int | float | str | None
Status = Literal["added", "removed", "changed", "affected"]
FAIL_ON = ("change", "breaking", "tests")


class Table(Struct):
    columns: list[str]
    rows: list[list[Value]]


class Profile(Struct):
    nulls: int
    distinct: int
    minimum: Value = None
    maximum: Value = None
    sum: Value = None
    mean: Value = None


class Bar(Struct):
    """How many rows on each side hold a value, or a value in a range."""

    label: Value
    before: int
    after: int


class ColumnDiff(Struct):
    name: str
    type_before: str | None  # None: the column is new
    type_after: str | None  # None: the column is gone
    changed: int | None = None  # among the rows that a key matched
    before: Profile | None = None
    after: Profile | None = None
    top_values: list[Bar] = []
    histogram: list[Bar] = []
    at_least_changed: int | None = None  # without a key: in how many rows it differs, however they are paired

    @property
    def rows_known_changed(self) -> int:
        return self.changed or self.at_least_changed or 0

    @property
    def is_retyped(self) -> bool:
        return None not in (self.type_before, self.type_after) and self.type_before != self.type_after

    @property
    def schema_changed(self) -> bool:
        return self.type_before != self.type_after


class ChangedRow(Struct):
    key: list[Value]
    values: dict[str, tuple[Value, Value]]  # before and after, of the columns that differ


class Diff(Struct, kw_only=True):
    rows_before: int | None  # None: there is no such relation on that side
    rows_after: int
    key: list[str] = []  # empty: whole rows were compared as multisets, so none counts as changed
    broken_keys: list[list[str]] = []
    suggested_key: list[str] = []  # unique on both sides, though the project does not say so
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: list[ColumnDiff] = []
    reordered: bool = False
    changed_rows: list[ChangedRow] = []
    added_rows: Table | None = None
    removed_rows: Table | None = None
    row_diff: Table | None = None  # of a seed. Its first column is "removed" or "added"

    @property
    def rows_differ(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    @property
    def differs(self) -> bool:
        return self.rows_differ or self.reordered or any(column.schema_changed for column in self.columns)


class Figure(Struct):
    """A metric's value on each side. A period that a side lacks is null there."""

    start: str | None  # a period's first day; None for the total, and for rows that have no time
    before: Value
    after: Value
    differs: bool


class MetricDiff(Struct, kw_only=True):
    is_new: bool = False
    total: Figure | None = None  # None: it has values only over time, as with a window or an offset
    grain: str | None = None  # month, unless its own is coarser
    periods: list[Figure] = []

    @property
    def differs(self) -> bool:
        return any(figure.differs for figure in (self.total, *self.periods) if figure)


class Impact(Struct):
    """How far the change can reach in a node, told from the SQL alone."""

    kind: str  # unchanged, additive, columns, model-wide or unknown
    changed: list[str] = []
    added: list[str] = []
    removed: list[str] = []


class NodeReview(Struct, kw_only=True):
    unique_id: str
    name: str
    resource_type: str
    path: str
    status: Status
    parents: list[str] = []
    reasons: list[str] = []  # what was edited, or else which parents pass the change on
    impact: Impact | None = None
    language: str = "sql"
    code_before: str | None = None
    code_after: str | None = None
    diff: Diff | None = None
    metric: MetricDiff | None = None
    breaking: list[str] = []
    error: str | None = None  # the new side does not build
    not_compared: str | None = None
    notes: list[str] = []
    reads_changed_data: bool | None = None  # of an exposure, a metric and the like

    @property
    def differs(self) -> bool:
        return any(found.differs for found in (self.diff, self.metric) if found)

    @property
    def may_differ(self) -> bool:
        return bool(self.breaking or self.error or self.not_compared or self.differs)


class Input(Struct):
    """An unchanged node that both sides read."""

    unique_id: str
    name: str
    resource_type: str
    parents: list[str]
    was_built: bool
    error: str | None = None
    trusted: str | None = None  # the relation that --defer or --against said to read instead


class TestReview(Struct, kw_only=True):
    unique_id: str
    name: str
    parents: list[str]
    status: str  # pass, warn, fail, error or skipped
    failures: int | None = None
    message: str | None = None
    status_before: str | None = None  # of a test that does not pass, if the base could run it
    failures_before: int | None = None
    rows: Table | None = None

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "error")


class QueryReview(Struct, kw_only=True):
    sql: str
    before: Table | None = None
    after: Table | None = None
    is_cut_short: bool = False
    diff: Diff | None = None
    error_before: str | None = None
    error_after: str | None = None


class Report(Struct, kw_only=True):
    project: str
    target: str
    base: str
    base_commit: str
    against: str | None = None
    nodes: list[NodeReview] = []  # what matters most comes first
    inputs: list[Input] = []
    tests: list[TestReview] = []
    removed_tests: list[str] = []
    queries: list[QueryReview] = []
    unknown: list[str] = []  # changes to the whole project whose effect no build shows
    error: str | None = None  # why there is no review
    notes: list[str] = []
    has_examples: bool = False

    @property
    def has_errors(self) -> bool:
        errors = [self.error, *(node.error for node in self.nodes), *(each.error for each in self.inputs)]
        return any(errors) or any(query.error_after for query in self.queries)

    def meets(self, condition: str) -> bool:
        """Whether one of FAIL_ON holds."""
        if condition == "tests":
            return any(test.failed for test in self.tests)
        if condition == "breaking":
            return any(node.breaking or node.error for node in self.nodes)
        return bool(self.unknown) or any(node.may_differ for node in self.nodes)
