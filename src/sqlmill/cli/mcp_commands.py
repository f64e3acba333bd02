"""The command that serves a coding agent."""

from __future__ import annotations

import click

from sqlmill import api
from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import local


def _mcp(call: Call) -> None:
    api.mcp(call.options, allow_review_builds=bool(call.values["allow_review_builds"]), timeout=call.values["timeout"])


COMMANDS = {
    "mcp": Command(
        "Serve a coding agent, by the Model Context Protocol on standard input and output.",
        _mcp,
        (
            local("--allow-review-builds", "Let the review tool build in scratch schemas, to compare rows.", bool),
            local("--timeout", "Stop a call after this many seconds.", click.FloatRange(0, min_open=True), 300),
        ),
    )
}
