"""How a project stands on one target, by its runs and freshness checks."""

from __future__ import annotations

from msgspec import Struct

from sqlmill.context.run_context import RunContext
from sqlmill.graph.results import now
from sqlmill.history.findings import Report, critical_path, report
from sqlmill.history.older import Older, older_results
from sqlmill.history.runs import NodeRun, Run
from sqlmill.history.store import History

_CRITICAL_PATHS = 20


class Status(Struct):
    report: Report  # with no limit on its lists
    runs: list[Run]  # oldest first, as are the checks
    checks: list[Run]
    latest: dict[str, NodeRun]
    older: dict[str, Older]
    critical_paths: dict[int, list[str]]  # of the last runs, by their place in `runs`


def status_of(context: RunContext) -> Status:
    workspace, nodes = context.workspace, context.manifest.nodes
    of_runs, of_checks = (History(workspace.target_dir, context.engine.target.name, each) for each in (False, True))
    runs = of_runs.runs()
    results = [item for each in (of_runs, of_checks) if (last := each.latest()) for item in last.results.items()]
    latest = dict(sorted(results, key=lambda item: item[1].finished_at))  # both run the hooks
    return Status(
        report(context, runs, nodes, limit=len(nodes) + len(runs)),
        runs,
        of_checks.runs(),
        latest,
        older_results(workspace, latest, now()),
        {place: critical_path(context, runs[place]) for place in range(len(runs))[-_CRITICAL_PATHS:]},
    )
