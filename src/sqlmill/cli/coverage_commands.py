"""`sqlmill coverage`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sqlmill import api
from sqlmill.cli.analysis_commands import CONNECT, json_safe_listener
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import SELECTION, TEXT_OR_JSON, local
from sqlmill.cli.wording import as_json, printable
from sqlmill.errors import UsageError
from sqlmill.events import Note, Output

if TYPE_CHECKING:
    from sqlmill.commands.coverage import CoverageReport, NodeReport
    from sqlmill.graph.coverage import Share


def _coverage(call: Call) -> api.Outcome:
    thresholds = _thresholds(call.values["fail_under"])
    report = api.coverage(call.options, fail_under=thresholds, listener=json_safe_listener(call))
    is_json = call.values["output"] == "json"
    call.listener(Output(call.listener.code(as_json(report) if is_json else printable("\n".join(_lines(report))))))
    for measure, least in report.missed.items():
        text = f"{measure} is {_share(getattr(report.totals, measure))}, which is under {least:g}%."
        call.listener(Note("error", text))
    return api.Outcome(report.success)


def _thresholds(words: Sequence[str]) -> dict[str, float]:
    from sqlmill.commands.coverage import MEASURES

    for_all: dict[str, float] = {}
    named: dict[str, float] = {}
    for word in " ".join(words).replace(",", " ").split():
        measure, _, number = word.rpartition("=")
        try:
            percent = float(number.removesuffix("%"))
        except ValueError:
            raise UsageError(f"--fail-under takes 80 or tested_nodes=80, not '{word}'.") from None
        if measure:
            named[measure.replace("-", "_")] = percent
        else:
            for_all = dict.fromkeys(MEASURES, percent)
    return for_all | named


def _lines(report: CoverageReport) -> Iterator[str]:
    for node in report.nodes:
        if gaps := list(_gaps(node)):
            yield from (f"{node.name}  {node.path}", *(f"  {gap}" for gap in gaps), "")
    totals = report.totals
    for heading, tested, documented in (
        ("Nodes:  ", totals.tested_nodes, totals.documented_nodes),
        ("Columns:", totals.tested_columns, totals.documented_columns),
    ):
        yield f"{heading} {_share(tested)} tested, {_share(documented)} documented"


def _gaps(node: NodeReport) -> Iterator[str]:
    whole = {
        "no test": not node.tested,
        "no description": not node.documented,
        "nothing uses it": node.use == "unused",
        "its use is unknown": node.use == "unknown",
        "not all of its columns are known": not node.columns_are_complete,
    }
    if found := [text for text, holds in whole.items() if holds]:
        yield "; ".join(found)
    of_used = node.columns if node.use == "used" else []
    for heading, columns in (
        ("untested", [column for column in node.columns if not column.tested]),
        ("undocumented", [column for column in node.columns if not column.documented]),
        ("unused", [column for column in of_used if column.use == "unused"]),
        ("use unknown", [column for column in of_used if column.use == "unknown"]),
    ):
        if columns:
            yield f"{heading}: {', '.join(column.name for column in columns)}"


def _share(share: Share) -> str:
    """Rounded down, so that 100% means all."""
    return f"{share.covered:,} of {share.total:,} ({int(share.percent)}%)"


COMMANDS = {
    "coverage": Command(
        "List what is untested, undocumented or unused.",
        _coverage,
        (
            *SELECTION,
            local("--fail-under", "Exit with 1 below a percentage: 80, or tested_nodes=80 and the like.", list),
            CONNECT,
            TEXT_OR_JSON,
        ),
    )
}
