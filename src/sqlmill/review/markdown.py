"""A report as a pull-request comment."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlmill.review import cells, diff_wording, wording
from sqlmill.review.cells import Grid, Line
from sqlmill.review.report import NodeReview, Report

LONGEST_COMMENT = 60_000  # GitHub refuses one of more than 65,536 characters
_MARKS = {"good": "✅", "warn": "⚠️", "bad": "❌", "none": "▫️"}
_NODES_SHOWN, _CODE_LINES_SHOWN = 100, 80
# An underscore inside a word is no emphasis, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes links, mentions and emoji of these even when they are escaped. A joiner, which is unseen, stops it.
_LINKED = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//|[a-z+_-]+:)|(?<=www)(?=\.)", re.I)


def text(value: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", _LINKED.sub("\u2060", cells.visible(value)))


def as_markdown(report: Report) -> str:
    top = [f"## {text(wording.title(report))}", text(wording.heading(report)) + "."]
    top.append("\n".join(f"- {_line(verdict)}" for verdict in wording.verdicts(report)[:_NODES_SHOWN]))
    if report.nodes:
        rows = wording.overview(report)
        top.append(_table(Grid("", ["Node", "Data", "Why", "Reach"], rows[:_NODES_SHOWN])))
    foot = [f"<sub>{text(note[:500])}</sub>" for note in wording.footnotes(report)[:10]]
    room = LONGEST_COMMENT - sum(len(block) + 2 for block in top + foot)
    left_out = max(0, len(report.nodes) - _NODES_SHOWN)
    for section in _sections(report):
        if len(section) + 2 <= room:
            top.append(section)
            room -= len(section) + 2
        else:
            left_out += 1
    if left_out:
        top.append("Some of the review does not fit in a comment. `--output html` holds all of it.")
    return "\n\n".join(top + foot)


def _sections(report: Report) -> Iterator[str]:
    for test in report.tests:
        if test.status not in ("pass", "skipped"):
            blocks = [_fenced(test.message or "")] if test.status == "error" else []
            blocks += [_table(cells.grid("", test.rows))] if test.rows else []
            yield _details(f"Test {test.name}", wording.test_outcome(test), blocks)
    for node in report.nodes:
        if wording.has_details(node) or (node.status == "changed" and wording.code_diff(node)):
            yield _details(node.name, wording.outcome(node), _node(node))
    for query in report.queries:
        outcome = map(_line, wording.query_outcome(query))
        yield "\n\n".join(["### Query", _fenced(query.sql, "sql"), *outcome, *map(_table, wording.query_grids(query))])


def _node(node: NodeReview) -> list[str]:
    blocks = [_fenced(line.text) if line.text == node.error else _line(line) for line in wording.remarks(node)]
    if node.diff and node.diff.differs:
        blocks += [text(diff_wording.matching(node.diff))] if node.diff.rows_before is not None else []
        grids = [diff_wording.columns_grid(node.diff), *diff_wording.examples(node.diff)]
        blocks += [_table(grid) for grid in grids if grid.rows]
    if node.metric and (periods := wording.periods_grid(node.metric, wording.PERIODS_SHOWN)).rows:
        blocks.append(_table(periods))
    if node.status == "changed" and (lines := wording.code_diff(node)):
        blocks.append(_fenced("\n".join(lines[:_CODE_LINES_SHOWN] + ["…"] * (len(lines) > _CODE_LINES_SHOWN)), "diff"))
    return blocks


def _line(line: Line) -> str:
    return f"{_MARKS[line.tone]} {text(line.text)}"


def _details(name: str, outcome: Line, blocks: list[str]) -> str:
    summary = f"{_MARKS[outcome.tone]} <b>{text(name)}</b> {text(outcome.text)}"
    if not blocks:
        return summary
    opening = "<details open>" if outcome.tone in ("bad", "warn") else "<details>"
    return "\n\n".join([f"{opening}<summary>{summary}</summary>", *blocks, "</details>"])


def _table(grid: Grid) -> str:
    rows = [list(map(text, row)) for row in (grid.headings, *grid.rows)]
    rows.insert(1, ["---"] * len(grid.headings))
    title = f"**{text(grid.title)}**\n\n" if grid.title else ""
    return title + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _fenced(code: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", code))])
    lines = (cells.visible(line.expandtabs(4)) for line in code.splitlines())
    return "\n".join([fence + language, *lines, fence])
