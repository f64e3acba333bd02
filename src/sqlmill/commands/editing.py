"""Opening a project for a program that edits it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec.structs import replace

from sqlmill.commands.session import Session, new_invocation, session_of
from sqlmill.context.settings_scope import Reads
from sqlmill.engines.engine import Engine
from sqlmill.files import FileSource
from sqlmill.parse import loading
from sqlmill.parse.parser import Parser
from sqlmill.project.options import Options
from sqlmill.workspace.invocation import Settings


def editing_session(
    options: Options | None,
    files: FileSource,
    on_parser: Callable[[Parser], None] = lambda _: None,
    load_engine: Callable[[Settings, Reads], Engine] = loading.load_engine,
) -> AbstractContextManager[Session]:
    """The project with unsaved text over its files. It writes no log or artifact, and asks no database.

    Mistakes are in the workspace's diagnostics. Only one in the settings, such as the profile, is raised.
    """
    offline = replace(options or Options(), introspect=False, log_level_file="none")
    invocation = new_invocation("edit as for build", offline, None)  # `flags.WHICH` is the last word
    return session_of(
        invocation, False, read_only=True, files=files, reports=False, on_parser=on_parser, load_engine=load_engine
    )
