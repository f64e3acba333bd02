"""The production commands."""

from __future__ import annotations

from sqlmill import api
from sqlmill.cli import wording
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import SELECTION, TEXT_OR_JSON, local
from sqlmill.cli.tables import terminal_width
from sqlmill.events import Note, Output
from sqlmill.graph.results import Rows


def _size(count: int | None) -> str:
    if count is None:
        return ""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:,.{1 if power else 0}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _prune(call: Call) -> None:
    found = api.prune(call.options, drop=call.values["drop"], listener=call.listener)
    if not found:
        call.listener(Note("info", "The project accounts for every relation in its schemas."))
        return
    columns = {
        "relation": [each.name for each in found],
        "type": [(each.relation.type or "").replace("_", " ") for each in found],
        "rows": ["" if each.rows is None else f"{each.rows:,}" for each in found],
        "size": [_size(each.bytes) for each in found],
        "note": [each.remark for each in found],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    call.listener(Output(wording.table(Rows(list(filled), list(zip(*filled.values(), strict=True))), terminal_width())))
    hint = "Nothing was dropped. To drop some: `sqlmill prune --drop SCHEMA.NAME ...`"
    call.listener(Note("info", f"Dropped {len(found)}." if call.values["drop"] else hint))


def _history(call: Call) -> None:
    from sqlmill.cli.history_wording import as_text

    report = api.history(call.options, **call.passing("limit"))
    if call.values["output"] == "json":
        call.listener(Output(wording.as_json(report)))
    elif report.runs:
        call.listener(Output(wording.printable(as_text(report))))
    else:
        call.listener(Note("info", f"No run on the target '{report.target}' is recorded yet."))


COMMANDS: dict[str, Command] = {
    "history": Command(
        "Show what earlier runs took and cost, what grew slower, and tests that flap.",
        _history,
        (*SELECTION, local("--limit", "The most entries in each list.", int, 10), TEXT_OR_JSON),
    ),
    "prune": Command(
        "List the relations in the project's schemas that it no longer accounts for.",
        _prune,
        (local("--drop", "Drop these, as the list names them.", list),),
    ),
}
