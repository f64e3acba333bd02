"""The commands that understand a project's SQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from sqlmill.cli.command import Call, Command
from sqlmill.cli.flags import SELECTION, Flag

if TYPE_CHECKING:
    from sqlmill.commands.session import Outcome


def _generate(call: Call) -> Outcome:
    from sqlmill.commands.docs import docs_generate

    given = {name: bool(call.values[name]) for name in ("compile", "empty_catalog", "static")}
    return docs_generate(call.options, **given, listener=call.listener)


def _serve(call: Call) -> None:
    from sqlmill.commands.docs import docs_serve

    given = {name: call.values[name] for name in ("host", "port", "browser")}
    docs_serve(call.options, **given, listener=call.listener)


COMMANDS: dict[str, Command] = {
    "docs generate": Command(
        "Write the documentation site and catalog.json.",
        _generate,
        (
            *SELECTION,
            Flag("--compile/--no-compile", "Compile the SQL, which column lineage needs.", bool, True, False),
            Flag("--empty-catalog", "Read no tables or columns from the database.", bool, from_environment=False),
            Flag("--static", "Also write static_index.html, with the images inside.", bool, from_environment=False),
        ),
    ),
    "docs serve": Command(
        "Serve the documentation site.",
        _serve,
        (
            Flag("--host", "The address to listen on.", str, "127.0.0.1", from_environment=False),
            Flag("--port", "The port; 0 takes a free one.", click.IntRange(0, 65535), 8080, from_environment=False),
            Flag("--browser/--no-browser", "Open the site in a browser.", bool, True, from_environment=False),
        ),
    ),
}
