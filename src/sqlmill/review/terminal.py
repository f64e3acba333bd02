"""A report for the terminal."""

from __future__ import annotations

from rich.cells import cell_len, set_cell_size

from sqlmill.review import cells, diff_wording, wording
from sqlmill.review.cells import Grid, Line, visible
from sqlmill.review.report import NodeReview, Report

_STYLES = {"good": 32, "warn": 33, "bad": 31, "bold": 1, "dim": 2}
_MARKS = {"good": "✓", "warn": "!", "bad": "✗", "none": "·"}
_WIDEST_CELL = 48
_COLUMNS_SHOWN = 20


def as_text(report: Report, colours: bool = False, width: int = 120) -> str:
    page = _Page(colours, width)
    page.write(wording.heading(report), "dim")
    page.blank()
    for verdict in wording.verdicts(report):
        page.write(f"{_MARKS[verdict.tone]} {verdict.text}", verdict.tone)
    if report.nodes:
        page.blank()
        rows = wording.overview(report)
        page.table(Grid("", ["node", "data", "why", "reach"], rows), indent=0, widest=None)
    for test in report.tests:
        if test.status not in ("pass", "skipped"):
            page.title(f"Test {test.name}", wording.test_outcome(test))
            if test.status == "error":
                page.write(test.message or "", indent=2)
            if test.rows:
                page.table(cells.grid("", test.rows))
    for node in filter(wording.has_details, report.nodes):
        _node(page, node)
    for query in report.queries:
        page.title("Query", Line("none", " ".join(query.sql.split())))
        for line in wording.query_outcome(query):
            page.write(line.text, line.tone, 2)
        for grid in wording.query_grids(query):
            page.table(grid)
    page.blank()
    for note in wording.footnotes(report):
        page.write(note, "dim")
    return "\n".join(page.lines)


def _node(page: _Page, node: NodeReview) -> None:
    page.title(node.name, wording.outcome(node))
    for line in wording.remarks(node):
        page.write(line.text, line.tone, 2)
    if node.metric and (periods := wording.periods_grid(node.metric, wording.PERIODS_SHOWN)).rows:
        page.write(periods.title, "dim", 2)
        page.table(Grid("", periods.headings, periods.rows))
    if not (node.diff and node.diff.differs):
        return
    if node.diff.rows_before is not None:
        page.write(diff_wording.matching(node.diff), "dim", 2)
    columns = diff_wording.columns_grid(node.diff)
    if columns.rows:
        page.blank()
        page.table(Grid("", columns.headings, columns.rows[:_COLUMNS_SHOWN]))
    if len(columns.rows) > _COLUMNS_SHOWN:
        page.write(f"and {len(columns.rows) - _COLUMNS_SHOWN} more columns", "dim", 2)
    for grid in diff_wording.examples(node.diff):
        page.table(grid)


class _Page:
    def __init__(self, colours: bool, width: int) -> None:
        self._colours, self._width = colours, width
        self.lines: list[str] = []

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colours and style in _STYLES else text

    def blank(self) -> None:
        self.lines.append("")

    def write(self, text: str, style: str = "", indent: int = 0) -> None:
        self.lines += [" " * indent + self._paint(visible(line), style) for line in text.expandtabs(4).split("\n")]

    def title(self, name: str, outcome: Line) -> None:
        self.blank()
        self.lines.append(f"{self._paint(visible(name), 'bold')}: {self._paint(visible(outcome.text), outcome.tone)}")

    def table(self, grid: Grid, indent: int = 2, widest: int | None = _WIDEST_CELL) -> None:
        """Columns that do not fit go in a further table, which repeats the first column and the key."""
        if grid.title:
            self.blank()
            self.write(grid.title, "", indent)
        rows = [[_cut(visible(text), widest) for text in row] for row in (grid.headings, *grid.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        parts: list[list[int]] = [[0]]
        for index in range(1, len(widths)):
            if len(parts[-1]) > 1 and indent + sum(widths[at] + 2 for at in parts[-1]) + widths[index] > self._width:
                parts.append([0, *(at for at in grid.key if at < index)])
            parts[-1].append(index)
        for part in parts if widths else []:
            if part is not parts[0]:
                self.blank()
            for number, row in enumerate(rows):
                line = "  ".join(set_cell_size(row[at], widths[at]) for at in part).rstrip()
                self.write(line, "" if number else "dim", indent)


def _cut(text: str, widest: int | None) -> str:
    """Each side of an arrow is cut by itself, so that both stay in sight."""
    if widest is None or len(text) <= widest:
        return text
    return " → ".join(part if len(part) <= widest else f"{part[: widest - 1]}…" for part in text.split(" → ", 1))
