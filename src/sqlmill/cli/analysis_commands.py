"""The commands that understand a project's SQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from sqlmill import api
from sqlmill.cli import analysis_wording
from sqlmill.cli.command import Call, Command, api_command
from sqlmill.cli.flags import FULL_REFRESH, SELECTION, TEXT_OR_JSON, Flag, local
from sqlmill.cli.wording import as_json, printable
from sqlmill.errors import UsageError
from sqlmill.events import Event, Listener, Note, Output

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome


def json_safe_listener(call: Call) -> Listener:
    """What a project prints as it is parsed must not come before the JSON."""

    def without_prints(event: Event) -> None:
        if not (isinstance(event, Output) or (isinstance(event, Note) and event.name == "JinjaLogInfo")):
            call.listener(event)

    return without_prints if call.values["output"] == "json" else call.listener


def _check(call: Call) -> Outcome:
    from sqlmill.commands.check import check
    from sqlmill.commands.session import Outcome

    report = check(call.options, fix=bool(call.values["fix"]), listener=json_safe_listener(call))
    if call.values["output"] == "json":
        call.listener(Output(as_json(report)))
    else:
        for problem in report.fixed:
            call.listener(Note("info", f"{problem.path}:{problem.line}: Fixed: {problem.message}"))
        for problem in report.errors:
            call.listener(Output(printable(str(problem))))
        for problem in report.warnings:
            call.listener(Note("info", f"{problem.path}:{problem.line}: Warning: {problem.message}"))
        call.listener(Note("info", analysis_wording.check_summary(report)))
    return Outcome(report.success)


def _lineage(call: Call) -> None:
    if not call.values["name"]:
        raise UsageError("Name a model or a column: sqlmill lineage MODEL[.COLUMN]")
    found = api.lineage(call.values["name"], call.options, listener=json_safe_listener(call))
    is_json = call.values["output"] == "json"
    call.listener(Output(as_json(found) if is_json else printable(analysis_wording.lineage_trees(found))))


CONNECT = Flag("--introspect/--no-introspect", "Read the database. Without it, sources' columns come from YAML.", bool)
COMMANDS: dict[str, Command] = {
    "check": Command(
        "Find slips, unknown columns and syntax errors without building anything.",
        _check,
        (
            *SELECTION,
            FULL_REFRESH,
            CONNECT,
            TEXT_OR_JSON,
            local("--fix", "Mend the slips that have one clear reading.", bool),
        ),
    ),
    "lineage": Command(
        "Print what MODEL or MODEL.COLUMN comes from, and what uses it.",
        _lineage,
        (CONNECT, TEXT_OR_JSON),
        "name",
        takes_node=True,
    ),
    "docs generate": api_command(
        "docs_generate",
        "Write the documentation site and catalog.json.",
        *SELECTION,
        local("--compile/--no-compile", "Compile the SQL, which column lineage needs.", bool, True),
        local("--empty-catalog", "Leave out tables' types and row counts.", bool),
        local("--static", "Also write static_index.html, with the images inside.", bool),
        passed="compile empty_catalog static",
    ),
    "docs serve": api_command(
        "docs_serve",
        "Serve the documentation site.",
        local("--host", "The address to listen on.", str, "127.0.0.1"),
        local("--port", "The port; 0 takes a free one.", click.IntRange(0, 65535), 8080),
        local("--browser/--no-browser", "Open the site in a browser.", bool, True),
        passed="host port browser",
    ),
}
