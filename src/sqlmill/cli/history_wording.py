"""The report of `history`, as tables."""

from __future__ import annotations

from collections.abc import Sequence

from sqlmill.cli.wording import table
from sqlmill.graph.results import Rows
from sqlmill.history.findings import Report, RunSummary
from sqlmill.wording import size


def as_text(report: Report) -> str:
    path = report.critical_path
    sections = [
        _section(
            f"Runs on {report.target}, newest first",
            ("started (UTC)", "command", "seconds", "billed", "results"),
            [_run(run) for run in report.runs],
        ),
        _section(
            "Slowest",
            ("node", "seconds", "rows"),
            [(_name(each.unique_id), each.seconds, each.rows) for each in report.slowest],
        ),
        _section(
            "Most billed",
            ("node", "in all", "runs", "each run"),
            [
                (_name(each.unique_id), size(each.bytes_billed), each.runs, size(each.bytes_billed // each.runs))
                for each in report.dearest
            ],
        ),
        _section(
            f"Critical path of the last run, {sum(each.seconds for each in path):,.2f}s",
            ("node", "seconds"),
            [(_name(each.unique_id), each.seconds) for each in path],
        ),
        _section(
            "Grew slower",
            ("node", "seconds before", "seconds now", "rows before", "rows now"),
            [
                (_name(each.unique_id), each.seconds_before, each.seconds, each.rows_before, each.rows)
                for each in report.slower
            ],
        ),
        _section(
            "Tests that flap",
            ("test", "changes", "results, oldest first"),
            [
                (_name(each.unique_id), each.changes, "".join(status[0].upper() for status in each.statuses))
                for each in report.flapping
            ],
        ),
        _section(
            "Views that may be better as tables",
            ("view", "models that read it", "tests", "their seconds"),
            [(_name(each.unique_id), len(each.models), len(each.tests), each.seconds) for each in report.views],
        ),
    ]
    return "\n\n".join(filter(None, sections))


def _run(run: RunSummary) -> tuple[object, ...]:
    command = " ".join([run.command, *(f"--{flag.replace('_', '-')}" for flag in run.flags)])
    counts = [f"{count:,} {status}" for status, count in sorted(run.statuses.items())]
    results = ", ".join([*counts, *["stopped early"] * run.stopped])
    billed = None if run.bytes_billed is None else size(run.bytes_billed)
    return f"{run.started_at:%Y-%m-%d %H:%M:%S}", command, run.seconds, billed, results


def _name(unique_id: str) -> str:
    """A generic test's id ends in a hash, and a versioned model's in its version."""
    kind, _, *names = unique_id.split(".")
    return names[0] if kind == "test" else ".".join(names)


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Empty if there are no rows. A column with no values is left out."""
    filled = [index for index in range(len(headings)) if any(row[index] is not None for row in rows)]
    cells = [tuple[object, ...](_cell(row[index]) for index in filled) for row in rows]
    return f"{title}\n{table(Rows([headings[index] for index in filled], cells))}" if rows else ""


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
    return str(value or "")
