"""Opening a project for a program that edits it."""

from __future__ import annotations

from contextlib import AbstractContextManager

from msgspec.structs import replace

from sqlmill.commands.check import reading_session
from sqlmill.commands.session import Session
from sqlmill.files import FileSource
from sqlmill.project.options import Options


def editing_session(options: Options | None, files: FileSource) -> AbstractContextManager[Session]:
    """The project with unsaved text over its files. It writes no log or artifact, and asks no database.

    Mistakes are in the workspace's diagnostics. Only one in the settings, such as the profile, is raised.
    """
    offline = replace(options or Options(), introspect=False, log_level_file="none")
    return reading_session("edit", offline, None, files=files, reports=False)
