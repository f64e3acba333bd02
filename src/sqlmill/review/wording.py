"""A report in words and tables, which the terminal, Markdown and HTML each lay out in their own way."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Sequence

from sqlmill.review.cells import Grid, Line, Tone, figure, grid, shift
from sqlmill.review.diff_wording import difference
from sqlmill.review.report import (
    Figure,
    MetricDiff,
    NodeReview,
    QueryReview,
    Report,
    TestReview,
)
from sqlmill.wording import listed, plural

PERIODS_SHOWN = 12  # in the terminal and in Markdown
_METRICS_IN_A_VERDICT = 3


def title(report: Report) -> str:
    return f"Review of {report.project}" if report.project else "Review"


def heading(report: Report) -> str:
    if report.error:
        return "Nothing was compared"
    commit = report.base_commit[:7]
    base = commit if report.base_commit.startswith(report.base) else f"{report.base} ({commit})"
    data = f", with the data of {report.against} as the base" if report.against else ""
    return f"The working tree against {base}{data}"


def verdicts(report: Report) -> list[Line]:
    """What matters most, first."""
    if report.error:
        return [Line("bad", f"The review did not finish: {' '.join(report.error.split())}")]
    lines = []

    def say(tone: Tone, template: str, nodes: Sequence[NodeReview]) -> None:
        if nodes:
            lines.append(Line(tone, template.format(_count(nodes), listed([node.name for node in nodes]))))

    nodes = report.nodes
    say("bad", "Build fails in {}: {}", [node for node in nodes if node.error and node.resource_type != "metric"])
    say("bad", "{} cannot be queried: {}", [node for node in nodes if node.error and node.resource_type == "metric"])
    if broken := [each.name for each in report.inputs if each.error]:
        lines.append(Line("bad", f"Build fails in {plural(len(broken), 'unchanged parent')}: {listed(broken)}"))
    lines += [Line("bad", f"Breaking in {node.name}: {listed(node.breaking, 3)}") for node in nodes if node.breaking]
    counts = Counter("fail" if test.failed else test.status for test in report.tests)
    if failed := [test.name for test in report.tests if test.failed]:
        verb = "fails" if len(failed) == 1 else "fail"
        lines.append(Line("bad", f"{len(failed):,} of {plural(len(report.tests), 'test')} {verb}: {listed(failed, 3)}"))
    lines += _metrics_verdict(report)
    compared = [(node, node.diff) for node in nodes if node.diff and node.diff.rows_before is not None]
    say("warn", "Data changes in {}: {}", [node for node, diff in compared if diff.rows_differ])
    say("warn", "Columns change in {}: {}", [n for n, d in compared if d.differs and not (d.rows_differ or n.breaking)])
    say("warn", "The effect is unknown in {}: {}", [node for node in nodes if node.not_compared])
    lines += [Line("warn", f"The effect is unknown: {text}") for text in report.unknown]
    say("warn", "It reaches {}: {}", [n for n in nodes if n.reads_changed_data and not _has_own_verdict(n)])
    say("good", "No figure changes in {}: {}", [n for n in nodes if n.metric and not (n.may_differ or n.metric.is_new)])
    say("none", "It adds {}: {}", [node for node in report.nodes if node.status == "added"])
    say("none", "It removes {}: {}", [node for node in report.nodes if node.status == "removed" and not node.breaking])
    if not (report.nodes or report.unknown):
        lines.append(Line("good", "No changes: every model, seed, snapshot and source is as it was"))
    elif not report.meets("change"):
        counted = f": {_count([node for node, _ in compared])} compared" if compared else ""
        lines.append(Line("good", f"No data changes{counted}"))
    if report.tests and not failed:
        words = {"pass": "passed", "warn": "warned", "skipped": "skipped"}
        told = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
        lines.append(Line("good" if counts["pass"] == len(report.tests) else "warn", f"Tests: {told}"))
    return lines


def _metrics_verdict(report: Report) -> list[Line]:
    moved = [f"{node.name} {metric_change(node.metric)}" for node in metrics(report) if node.metric and node.differs]
    subject = "1 metric changes" if len(moved) == 1 else f"{len(moved):,} metrics change"
    if (more := len(moved) - _METRICS_IN_A_VERDICT) > 0:
        moved[_METRICS_IN_A_VERDICT:] = [f"and {more:,} more"]
    return [Line("warn", f"{subject}: {'; '.join(moved)}")] if moved else []


def _has_own_verdict(node: NodeReview) -> bool:
    """A metric is named for its figures, and they stand for its semantic model too."""
    return node.resource_type == "semantic_model" or bool(node.metric or node.error or node.not_compared)


def _count(nodes: Sequence[NodeReview]) -> str:
    kinds = {node.resource_type for node in nodes}
    noun = kinds.pop().replace("_", " ") if len(kinds) == 1 else "node"
    return plural(len(nodes), noun).replace("querys", "queries")


def overview(report: Report) -> list[list[str]]:
    """A row for each node. A model, its semantic model and a metric often share a name."""
    counts = Counter(node.name for node in report.nodes)

    def name(node: NodeReview) -> str:
        is_clear = counts[node.name] == 1 or node.resource_type == "model"
        return node.name if is_clear else f"{node.name} ({node.resource_type.replace('_', ' ')})"

    return [[name(node), outcome(node).text, cause(node), reach(node)] for node in report.nodes]


def cause(node: NodeReview) -> str:
    if node.status in ("added", "removed"):
        return node.status
    return f"{'changed:' if node.status == 'changed' else 'through'} {listed(node.reasons, 3)}"


def reach(node: NodeReview) -> str:
    impact = node.impact
    if impact is None:
        return ""
    names = listed([*impact.changed, *(f"+{name}" for name in impact.added), *(f"-{name}" for name in impact.removed)])
    if impact.kind in ("additive", "columns"):
        return f"{impact.kind}: {names}"
    return "none" if impact.kind == "unchanged" else impact.kind


def outcome(node: NodeReview) -> Line:
    diff = node.diff
    if node.error:
        return Line("bad", "cannot be queried" if node.resource_type == "metric" else "does not build")
    if node.metric and (node.differs or not node.not_compared):
        return Line("warn" if node.differs else "none" if node.metric.is_new else "good", metric_change(node.metric))
    if node.reads_changed_data is not None and not node.not_compared:
        return Line("warn", "reads changed data") if node.reads_changed_data else Line("good", "reads the same data")
    tone: Tone = "bad" if node.breaking else "warn"
    if diff and diff.rows_before is None:
        return Line("none", f"new, with {plural(diff.rows_after, 'row')}")
    if diff and diff.differs:
        return Line(tone, difference(diff))
    if node.not_compared:
        return Line(tone, "unknown" if diff or node.metric else "not compared")
    if node.breaking and node.resource_type == "metric":
        return Line(tone, "removed" if node.status == "removed" else "hidden")
    if node.breaking:
        return Line(tone, "moved" if node.status == "changed" and "moves" in node.breaking[0] else "no longer built")
    if diff:
        return Line("good", f"no change in {plural(diff.rows_after, 'row')}")
    if node.impact and node.impact.kind == "unchanged":
        return Line("good", "no effect")
    return Line("none", "not stored" if node.resource_type in ("model", "function") else "")


def remarks(node: NodeReview) -> list[Line]:
    lines = [Line("bad", node.error)] if node.error else []
    lines += [Line("bad", f"Breaking: {text}.") for text in node.breaking]
    lines += [Line("warn", node.not_compared)] if node.not_compared else []
    return lines + [Line("none", note) for note in node.notes]


def has_details(node: NodeReview) -> bool:
    return bool(node.differs or node.error or node.not_compared or node.notes)


def metrics(report: Report) -> list[NodeReview]:
    """Those that the change reaches. Of those that differ, the simplest come first, as the others follow from them."""
    found = [node for node in report.nodes if node.resource_type == "metric" and node.status != "removed"]

    def order(node: NodeReview) -> tuple[bool, ...]:
        total = node.metric.total if node.metric else None
        is_derived = any(parent.startswith("metric.") for parent in node.parents)
        return not node.error, not node.differs, not node.may_differ, not (total and total.differs), is_derived

    return sorted(found, key=order)


def metric_shift(diff: MetricDiff, found: Figure, with_share: bool = True) -> str:
    if diff.is_new or not found.differs:
        return figure(found.after, 4)
    text = shift(found.before, found.after, with_share)
    return text if " → " in text else f"{text} → {text}"  # hidden, or apart only in late digits


def changed_periods(diff: MetricDiff) -> str:
    changed, periods = sum(period.differs for period in diff.periods), plural(len(diff.periods), diff.grain or "")
    if not diff.grain:
        return ""
    return periods if diff.is_new else f"changed in {changed:,} of {periods}" if changed else f"no change in {periods}"


def metric_change(diff: MetricDiff) -> str:
    total, periods = diff.total, changed_periods(diff)
    if diff.is_new:
        return f"new: {metric_shift(diff, total)}" if total else f"new, in {periods}"
    if total and total.differs:
        return metric_shift(diff, total)
    if total and not diff.differs:
        return f"no change: {metric_shift(diff, total)}"
    return f"{periods}, with the same total" if total else periods


def period_name(diff: MetricDiff, period: Figure) -> str:
    if (start := period.start) is None:
        return "no time"
    return start[:4] if diff.grain == "year" else start[:7]


def periods_grid(diff: MetricDiff, most: int | None = None) -> Grid:
    """The periods that differ: the latest, if there are more than `most`."""
    changed = [period for period in diff.periods if period.differs]
    shown = changed[-most:] if most else changed
    title = changed_periods(diff).capitalize() + f", the last {len(shown)} shown" * (len(shown) < len(changed))
    rows = [[period_name(diff, period), metric_shift(diff, period)] for period in shown]
    return Grid(title, [diff.grain or "", "value"], rows)


def test_outcome(test: TestReview) -> Line:
    word = {"fail": "fails", "warn": "warns", "pass": "passes", "error": "cannot run"}.get(test.status, "skipped")
    text = f"{word} on {plural(test.failures, 'row')}" if test.failures and test.status != "error" else word
    if test.status_before == "pass":
        text += ", and passed on the base"
    elif (test.status_before, test.failures_before) == (test.status, test.failures):
        text += ", as it did on the base"
    elif test.status_before:
        verb = "warned" if test.status_before == "warn" else "failed"
        text += f", and {verb} on {plural(test.failures_before or 0, 'row')} on the base"
    return Line("bad" if test.failed else "good" if test.status == "pass" else "warn", text)


def query_outcome(query: QueryReview) -> list[Line]:
    lines = [Line("bad", f"It fails on the new side: {query.error_after}")] if query.error_after else []
    lines += [Line("warn", f"It fails on the base: {query.error_before}")] if query.error_before else []
    if query.diff:
        lines.append(Line("warn", difference(query.diff)) if query.diff.differs else Line("good", "same rows"))
    return [*lines, Line("none", "Only the first rows are shown.")] if query.is_cut_short else lines


def query_grids(query: QueryReview) -> list[Grid]:
    return [grid(title, table) for title, table in (("Before", query.before), ("After", query.after)) if table]


def footnotes(report: Report) -> list[str]:
    notes = [f"Tests removed: {listed(report.removed_tests)}."] if report.removed_tests else []
    notes += [f"{each.name} does not build. {each.error}" for each in report.inputs if each.error]
    if built := [each.name for each in report.inputs if each.was_built and not each.error]:
        notes.append(f"Unchanged parents built once for both sides: {listed(built)}.")
    if trusted := [each.trusted for each in report.inputs if each.trusted]:
        notes.append(f"Trusted as they are stored, and not built: {listed(trusted, 20)}.")
    if not report.has_examples and any(node.diff and node.diff.rows_differ for node in report.nodes):
        notes.append("Example rows and top values are left out; --examples adds them.")
    return notes + report.notes


def code_diff(node: NodeReview) -> list[str]:
    """Lines of a unified diff, without its header."""
    before, after = ((code or "").splitlines() for code in (node.code_before, node.code_after))
    return list(difflib.unified_diff(before, after, lineterm=""))[2:]
