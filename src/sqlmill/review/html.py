"""A report as one HTML file. The words are settled here, and web/ lays them out."""

from __future__ import annotations

import difflib
from importlib.resources import files

from msgspec.structs import asdict

from sqlmill.graph.nodes import Json
from sqlmill.review import cells, diff_wording, wording
from sqlmill.review.report import Bar, ColumnDiff, Diff, MetricDiff, NodeReview, Report
from sqlmill.site.page import SHARED, assemble_page

_PARTS = [
    files("sqlmill.review") / "web" / name
    for name in (
        *("report.css", "grids.css", "metrics.css"),
        *("charts.js", "code-diff.js", "grids.js", "lineage.js", "metrics.js", "place.js", "report.js"),
    )
]
_CONTEXT_LINES = 3


def as_html(report: Report) -> str:
    diffs = [node.diff for node in report.nodes if node.diff and node.diff.rows_before is not None]
    data = {
        "project": report.project,
        "heading": wording.heading(report),
        "verdicts": wording.verdicts(report),
        "totals": {name: sum(getattr(diff, name) for diff in diffs) for name in ("changed", "added", "removed")},
        "compared": len(diffs),
        "nodes": list(map(_node, report.nodes)),
        "metrics": list(map(_metric_card, wording.metrics(report))),
        "inputs": report.inputs,
        "tests": [
            {
                "name": test.name,
                "outcome": wording.test_outcome(test),
                "message": test.message if test.status == "error" else None,
                "rows": test.rows and cells.grid("", test.rows),
            }
            for test in report.tests
        ],
        "queries": [
            {"sql": query.sql, "outcome": wording.query_outcome(query), "grids": wording.query_grids(query)}
            for query in report.queries
        ],
        "notes": wording.footnotes(report),
    }
    return assemble_page(wording.title(report), [*SHARED, *_PARTS], {"report": data})


def _node(node: NodeReview) -> Json:
    return {
        "id": node.unique_id,
        "name": node.name,
        "type": node.resource_type,
        "path": node.path,
        "status": node.status,
        "parents": node.parents,
        "outcome": wording.outcome(node),
        "brief": _brief(node),
        "cause": wording.cause(node),
        "reach": wording.reach(node),
        "remarks": wording.remarks(node),
        "code": _code(node),
        "diff": _diff(node.diff) if node.diff and node.diff.differs else None,
        "metric": _periods(node.metric) if node.metric and (node.differs or node.metric.is_new) else None,
    }


def _metric_card(node: NodeReview) -> Json:
    card: Json = {"id": node.unique_id, "name": node.name, "outcome": wording.outcome(node)}
    if (diff := node.metric) is None or (node.not_compared and not diff.differs):
        return card
    if total := diff.total:
        bare = wording.metric_shift(diff, total, with_share=False)
        card["total"] = {"shift": bare, "share": wording.metric_shift(diff, total).removeprefix(bare).strip(" ()")}
    return card | {"summary": ("new, in " * diff.is_new + wording.changed_periods(diff)).capitalize()}


def _periods(diff: MetricDiff) -> Json:
    periods = [
        asdict(period) | {"label": wording.period_name(diff, period), "text": wording.metric_shift(diff, period)}
        for period in diff.periods
        if period.start
    ]
    return {"grain": diff.grain, "is_new": diff.is_new, "periods": periods, "changed": wording.periods_grid(diff)}


def _brief(node: NodeReview) -> str:
    """What fits under its name in the graph."""
    diff = node.diff
    if diff and diff.rows_before is not None and diff.rows_differ and not node.error:
        counts = {"changed": diff.changed, "added": diff.added, "removed": diff.removed}
        if len(told := [f"{count:,} {word}" for word, count in counts.items() if count]) > 1:
            return ", ".join(told)
    return wording.outcome(node).text.split(", ")[0] or node.status


def _code(node: NodeReview) -> Json | None:
    before, after = ((code or "").splitlines() for code in (node.code_before, node.code_after))
    hunks = list(difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES))
    texts = {"before": "\n".join(before), "after": "\n".join(after)}
    return {"language": node.language, "hunks": hunks, **texts} if hunks else None


def _diff(diff: Diff) -> Json:
    columns = diff_wording.differing_columns(diff)
    same = diff.rows_after - diff.added - diff.changed
    return {
        "matching": None if diff.rows_before is None else diff_wording.matching(diff),
        "rows": {"changed": diff.changed, "added": diff.added, "removed": diff.removed, "same": same},
        "changed_columns": [column.name for column in columns],
        "columns": diff_wording.columns_grid(diff),
        "charts": [chart for column in columns if (chart := _chart(column))],
        "examples": diff_wording.examples(diff),
    }


def _chart(column: ColumnDiff) -> Json | None:
    def bars(found: list[Bar], is_figure: bool) -> list[Json]:
        name = cells.figure if is_figure else cells.cell
        return [{"label": name(bar.label), "before": bar.before, "after": bar.after} for bar in found]

    if not (column.top_values or column.histogram):
        return None
    return {
        "column": column.name,
        "is_new": column.type_before is None,
        "top_values": bars(column.top_values, is_figure=False),
        "histogram": bars(column.histogram, is_figure=True),
    }
