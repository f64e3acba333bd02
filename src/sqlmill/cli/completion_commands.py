"""The command that sets up a shell's completion."""

from __future__ import annotations

from sqlmill.cli.command import Call, Command
from sqlmill.events import Output


def _completion(call: Call) -> None:
    from sqlmill.cli.completion import script

    call.listener(Output(script(call.values["shell"] or "")))


COMMANDS = {
    "completion": Command("Print the script that makes Tab work in bash, zsh or fish.", _completion, (), "shell")
}
