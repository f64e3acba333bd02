"""`sqlmill rename`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlmill import api
from sqlmill.cli.analysis_commands import CONNECT
from sqlmill.cli.command import Call, Command
from sqlmill.cli.file_changes import WRITE, show_changes
from sqlmill.cli.wording import printable
from sqlmill.errors import UsageError
from sqlmill.events import Note, Output

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome


def _rename(call: Call) -> Outcome:
    if len(call.values["names"]) != 2:
        raise UsageError("Give the old name and the new: sqlmill rename MODEL[.COLUMN] NEW_NAME")
    name, new_name = call.values["names"]
    result = api.rename(name, new_name, call.options, **call.passing("write"))
    for obstacle in result.obstacles:
        call.listener(Output(printable(str(obstacle))))
    if result.obstacles:
        call.listener(Note("info", f"\n'{name}' cannot be renamed safely. No file was changed."))
    else:
        show_changes(call, result.changes)
    for note in result.notes:
        call.listener(Note("info", note))
    return api.Outcome(result.success)


COMMANDS = {
    "rename": Command(
        "Rename MODEL or MODEL.COLUMN throughout the project.", _rename, (WRITE, CONNECT), "names...", takes_node=True
    ),
}
