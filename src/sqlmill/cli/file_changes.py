"""What the commands that change a project's files have in common: a diff, and `--write`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlmill.cli.command import Call
from sqlmill.cli.flags import local
from sqlmill.cli.wording import printable
from sqlmill.events import Note, Output
from sqlmill.wording import plural

if TYPE_CHECKING:
    from sqlmill.file_changes import FileChanges

WRITE = local("--write", "Change the files. Without it, only the diff is shown.", bool)


def show_changes(call: Call, changes: FileChanges) -> None:
    """Called after the files are written, if `--write` asked for that."""
    if not changes:
        call.listener(Note("info", "No file needs to change."))
        return
    call.listener(Output(printable(call.listener.code(changes.diff())).removesuffix("\n")))
    count = plural(len(changes.files), "file")
    summary = f"Changed {count}." if call.values["write"] else f"Nothing was written. --write changes {count}."
    call.listener(Note("info", f"\n{summary}"))
