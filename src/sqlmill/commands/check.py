"""Finding slips in a project, and mistakes in its SQL, without running it."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.commands.session import Session, new_invocation, session_of
from sqlmill.errors import SqlmillError, counted
from sqlmill.events import Listener
from sqlmill.files import FileSource
from sqlmill.project.options import Options
from sqlmill.project.project import find_project_dir
from sqlmill.workspace.diagnostics import Diagnostic

if TYPE_CHECKING:
    from sqlmill.check.analysis import ProjectAnalysis
    from sqlmill.check.problems import Problem, YamlFiles
    from sqlmill.context.run_context import RunContext
    from sqlmill.graph.nodes import Node

CHECKED_TYPES = ("model", "snapshot", "seed", "source", "test")
SEMANTIC_TYPES = ("semantic_model", "metric", "saved_query")
REPORTED_TYPES = (*CHECKED_TYPES, "unit_test", *SEMANTIC_TYPES)


class Unchecked(Struct, frozen=True, order=True):
    path: str
    reason: str
    unique_id: str


class CheckReport(Struct):
    errors: list[Problem]
    warnings: list[Problem]
    unchecked: list[Unchecked]  # nodes in which a mistake could go unseen
    counts: dict[str, int]  # of the selected nodes, by resource type
    fixed: list[Problem] = []  # each at the line where it stood
    fixable: int = 0  # how many of the errors and warnings have a fix

    @property
    def success(self) -> bool:
        return not self.errors


def reading_session(
    command: str,
    options: Options | None,
    listener: Listener | None,
    writes_manifest: bool = False,
    files: FileSource | None = None,
    reports: bool = True,
) -> AbstractContextManager[Session]:
    """A session that cannot write to the database, and whose Jinja renders as it does in a build."""
    # `flags.WHICH` is a command's last word.
    invocation = new_invocation(f"{command} as for build", options, listener)
    return session_of(invocation, writes_manifest, read_only=True, files=files, reports=reports)


def check(options: Options | None = None, *, fix: bool = False, listener: Listener | None = None) -> CheckReport:
    """With `introspect=False`, no connection is made. `fix` first mends the slips that have one clear reading."""
    fixed = _fix(options or Options()) if fix else []
    with reading_session("check", options, listener, reports=False) as session:
        report, mask = CheckReport([], [], [], dict.fromkeys(CHECKED_TYPES, 0)), session.reporter.mask
        for diagnostic, is_error in _diagnostics(session):
            (report.errors if is_error else report.warnings).append(as_problem(diagnostic))
            report.fixable += bool(diagnostic.fix and not diagnostic.is_in_package)
        report.fixed += map(as_problem, fixed)
        if _has_parsed(session):
            _check_sql(session, report)
        for found in (report.errors, report.warnings, report.fixed):
            found[:] = sorted({replace(problem, message=mask(problem.message)) for problem in found})
        return report


def _has_parsed(session: Session) -> bool:
    return all(each.severity != "error" for each in session.workspace.diagnostics)


def _diagnostics(session: Session) -> list[tuple[Diagnostic, bool]]:
    from sqlmill.check.slips import listed

    options = session.options
    is_narrowed = (options.select or options.selector) and _has_parsed(session)
    return list(listed(session.workspace, session.matching(CHECKED_TYPES + SEMANTIC_TYPES) if is_narrowed else None))


def as_problem(found: Diagnostic) -> Problem:
    from sqlmill.check.problems import Problem

    stopped = [unique_id.split(".")[2] for unique_id in found.stops if not unique_id.startswith("test.")]
    message = found.message
    if stopped:
        message += f" This stops {repr(stopped[0]) if len(stopped) == 1 else counted(len(stopped), 'node')}."
    kind = "slip" if found.severity == "slip" else f"parsing {found.severity}"
    return Problem(found.path or "", found.line or 1, message, kind, found.node or "")


def _check_sql(session: Session, report: CheckReport) -> None:
    from sqlmill.check.analysis import start_analysing
    from sqlmill.check.plain_tests import PlainTests

    everything = session.select(REPORTED_TYPES)
    context, nodes = session.context, session.manifest.nodes
    selected = {key for key in everything if nodes[key].resource_type not in SEMANTIC_TYPES}
    analysing = start_analysing(context, everything, session.options.introspect)
    plain_tests, right = PlainTests(context, analysing.found.analysis), set[str]()
    for level in analysing.analyzer.levels():
        right.update(key for key in level if plain_tests.is_right(nodes[key]))
        analysing.add_all([key for key in level if key not in right])
    analysing.add_branches(selected)
    checking = Checking(context, analysing.found)
    for node in map(nodes.__getitem__, selected):
        report.counts[node.resource_type] = report.counts.get(node.resource_type, 0) + 1
        if node.unique_id not in right:
            checking.add_node(node, report)
    if semantic := everything - selected:
        checking.add_semantic(semantic, report)
        kinds = [nodes[key].resource_type for key in semantic]
        report.counts |= {kind: kinds.count(kind) for kind in SEMANTIC_TYPES if kind in kinds}
    report.unchecked.sort()


class Checking:
    """What `check` says of nodes that have been analysed."""

    def __init__(self, context: RunContext, analyzed: ProjectAnalysis, yaml_files: YamlFiles | None = None) -> None:
        from sqlmill.check.problems import Problems

        self._context, self._analyzed, self.problems = context, analyzed, Problems(context, analyzed, yaml_files)
        self._stopped = {unique_id for slip in context.workspace.diagnostics for unique_id in slip.stops}

    def _warnings(self, report: CheckReport) -> list[Problem]:
        return report.errors if self._context.reporter.is_error("CheckWarning") else report.warnings

    def add_node(self, node: Node, report: CheckReport) -> None:
        if node.resource_type in ("test", "unit_test") and node.unique_id in self._stopped:  # its slip says why
            return
        context, problems = self._context, self.problems
        report.errors += (errors := list(problems.errors(node)))
        self._warnings(report).extend(problems.warnings(node))
        if not errors and (reason := problems.why_unchecked(node)):
            path = context.workspace.shown_path(node)
            report.unchecked.append(Unchecked(path, context.reporter.mask(reason), node.unique_id))

    def add_semantic(self, unique_ids: Collection[str], report: CheckReport) -> None:
        from sqlmill.check.semantic import SemanticProblems

        context = self._context
        found = SemanticProblems(context, self._analyzed.analysis, unique_ids)
        report.errors += found.errors
        self._warnings(report).extend(found.warnings)
        for unique_id, reason in found.unchecked.items():
            path = context.workspace.shown_path(context.manifest.nodes[unique_id])
            report.unchecked.append(Unchecked(path, reason, unique_id))


def _fix(options: Options) -> list[Diagnostic]:
    from sqlmill.check.fixing import Fixing

    quiet = replace(options, log_level_file="none")

    def parse(files: FileSource) -> list[Diagnostic]:
        try:
            with reading_session("check", quiet, None, files=files, reports=False) as session:
                return [diagnostic for diagnostic, _ in _diagnostics(session)]
        except SqlmillError as error:
            return [Diagnostic.of("error", "MainEncounteredError", error)]

    return Fixing(find_project_dir(options.project_dir), parse).run(parse(FileSource()))
