"""`sqlmill generate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlmill import api
from sqlmill.cli.analysis_commands import CONNECT
from sqlmill.cli.command import Call, Command
from sqlmill.cli.file_changes import WRITE, show_changes
from sqlmill.cli.flags import PATH, SELECTION, local
from sqlmill.errors import UsageError
from sqlmill.events import Note

if TYPE_CHECKING:
    from sqlmill.refactor.generate.plan import Generated


def _show(call: Call, result: Generated) -> None:
    show_changes(call, result.changes)
    for note in result.notes:
        call.listener(Note("info", call.listener.code(note)))


def _sources(call: Call) -> None:
    if not (schema := call.values["schema"]):
        raise UsageError("Name the schema: sqlmill generate sources SCHEMA")
    _show(call, api.generate_sources(schema, call.options, **call.passing("database name tables path write")))


COMMANDS = {
    "generate sources": Command(
        "Declare the tables of SCHEMA as a source.",
        _sources,
        (
            local("--database", "The schema's database, if it is not the target's."),
            local("--name", "The source's name, if it is not the schema's."),
            local("--tables", "Only these tables. * stands for any text.", list),
            local("--path", "The YAML file for a new source.", PATH),
            WRITE,
        ),
        "schema",
    ),
    "generate staging": Command(
        "Write a staging model for each selected source table.",
        lambda call: _show(call, api.generate_staging(call.options, **call.passing("path write"))),
        (*SELECTION, local("--path", "The models' folder.", PATH), WRITE, CONNECT),
    ),
    "generate yaml": Command(
        "List the selected models' columns in YAML, with inherited descriptions.",
        lambda call: _show(call, api.generate_yaml(call.options, **call.passing("path write"))),
        (*SELECTION, local("--path", "The YAML file for a model that has none.", PATH), WRITE, CONNECT),
    ),
}
