"""The command that serves an editor."""

from __future__ import annotations

from sqlmill import api
from sqlmill.cli.command import Command
from sqlmill.cli.flags import local

COMMANDS = {
    "lsp": Command(
        "Serve an editor, by the Language Server Protocol on standard input and output.",
        lambda call: api.lsp(call.options),
        (local("--stdio", None, bool),),  # some editors pass it
    )
}
