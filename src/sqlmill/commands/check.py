"""Finding mistakes in SQL without running it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from msgspec import Struct

from sqlmill.commands.session import Session, open_session
from sqlmill.events import Listener
from sqlmill.project.options import Options

if TYPE_CHECKING:
    from sqlmill.check.problems import Problem

CHECKED_TYPES = ("model", "snapshot", "seed", "source", "test")


class Unchecked(Struct, frozen=True, order=True):
    path: str
    reason: str
    unique_id: str


class CheckReport(Struct):
    errors: list[Problem]
    warnings: list[Problem]
    unchecked: list[Unchecked]  # nodes in which a mistake could go unseen
    counts: dict[str, int]  # of the selected nodes, by resource type

    @property
    def success(self) -> bool:
        return not self.errors


def reading_session(
    command: str, options: Options | None, listener: Listener | None, writes_manifest: bool = False
) -> AbstractContextManager[Session]:
    """A session that cannot write to the database, and whose Jinja renders as it does in a build."""
    # `flags.WHICH` is a command's last word.
    return open_session(f"{command} as for build", options, listener, writes_manifest, read_only=True)


def check(options: Options | None = None, *, listener: Listener | None = None) -> CheckReport:
    """With `introspect=False`, no connection is made."""
    from sqlmill.check.analysis import analyze_project
    from sqlmill.check.problems import Problem, Problems

    with reading_session("check", options, listener) as session:
        selected = session.select(CHECKED_TYPES)
        context, mask = session.context, session.reporter.mask
        problems = Problems(context, analyze_project(context, selected, connect=session.options.introspect))
        report = CheckReport([], [], [], dict.fromkeys(CHECKED_TYPES, 0))
        warnings = report.errors if session.reporter.is_error("CheckWarning") else report.warnings
        for node in map(session.manifest.nodes.__getitem__, selected):
            report.counts[node.resource_type] += 1
            report.errors += (errors := list(problems.errors(node)))
            warnings += problems.warnings(node)
            if not errors and (reason := problems.why_unchecked(node)):
                report.unchecked.append(Unchecked(context.workspace.shown_path(node), mask(reason), node.unique_id))
        if not (session.options.select or session.options.selector):
            warnings += [
                Problem(error.path or "", error.line or 1, error.message, error.kind.lower(), test.unique_id)
                for test, error in session.manifest.broken_tests
            ]
        for found in (report.errors, report.warnings):
            found[:] = sorted({Problem(p.path, p.line, mask(p.message), p.kind, p.unique_id) for p in found})
        report.unchecked.sort()
        return report
