"""The first steps of a review, which build nothing: what was edited, and how far that can reach."""

from __future__ import annotations

from contextlib import closing

from sqlmill.context.run_context import RunContext
from sqlmill.review.base import Base
from sqlmill.review.data_files import DataFiles
from sqlmill.review.edits import Edits
from sqlmill.review.findings import Findings
from sqlmill.review.git import Repository
from sqlmill.review.guard import GuardedDatabase
from sqlmill.review.impact import Reach
from sqlmill.review.metrics import MetricChanges
from sqlmill.review.report import Report
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import Sides


def outline(context: RunContext, ref: str | None) -> Report:
    """No node of the report has a diff, so it says nothing of whether the data changes."""
    head = context.workspace
    repository = Repository(head.project.root)
    commit = repository.base(ref)
    report = Report(project=head.project.name, target=head.engine.target.name, base=commit.label, base_commit=commit.id)
    with (
        closing(Scratch()) as scratch,
        closing(GuardedDatabase(head.engine, head.reporter, scratch.prefix, read_only=True)) as database,
    ):
        base = Base(head, repository, commit, scratch.folder / "base")
        sides = Sides(base.parse(head.engine), head, None, database, context.deferred)
        edits = Edits(sides, DataFiles(base))
        reach = Reach(edits, edited := edits.find())
        metrics = MetricChanges(sides, edited, reach, with_values=False)
        report.nodes = list(Findings(edits, edited, reach, metrics, report, 0).nodes.values())
        report.unknown = [*base.changed_settings(), *["on-run-start or on-run-end"] * edits.changes_run_hooks()]
    return report
