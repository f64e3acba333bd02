"""debug."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from sqlmill.commands.session import Outcome, new_invocation
from sqlmill.engines.database import Database
from sqlmill.errors import SqlmillError
from sqlmill.events import Listener
from sqlmill.parse import loading
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.project_slips import add_project_slips
from sqlmill.project.options import Options
from sqlmill.project.project import PROJECT_FILE
from sqlmill.version import DBT_VERSION, __version__
from sqlmill.wording import plural
from sqlmill.workspace.diagnostics import report
from sqlmill.workspace.invocation import Settings

T = TypeVar("T")


def debug(
    options: Options | None = None, *, connection_only: bool = False, listener: Listener | None = None
) -> Outcome:
    """Check the project file, the profile and the connection."""
    invocation = new_invocation("debug", options, listener)
    say = invocation.reporter.info
    say(f"sqlmill {__version__}, following dbt {DBT_VERSION}, on Python {sys.version.split()[0]}")

    faults: list[SqlmillError] = []

    def check(label: str, step: Callable[[], T], verdict: str = "invalid", is_shown: bool = True) -> T | None:
        try:
            result = step()
        except SqlmillError as error:
            label = f"{PROJECT_FILE} file" if error.path == PROJECT_FILE else label
            say(f"  {label} [ERROR {verdict}]\n    {error}")
            faults.append(error)
            return None
        if is_shown:
            say(f"  {label} [OK]")
        return result

    opened = check(f"{PROJECT_FILE} file", lambda: loading.open_project(invocation), is_shown=False)
    if opened and (engine := check("profiles.yml file", lambda: loading.load_engine(opened))):
        settings = loading.with_target(opened, engine)
        if not connection_only:
            check(f"{PROJECT_FILE} file", lambda: _check_project(settings))
            say(f"  git, for packages and review [{'OK' if shutil.which('git') else 'not found'}]")
        say(f"Target, from {engine.target.path}:")
        say("\n".join(f"  {key}: {value}" for key, value in settings.target_fields.items() if value not in (None, {})))
        with closing(Database(engine, invocation.reporter, lambda relation: False)) as database:
            check("Connection test:", lambda: database.connection().execute("select 1"), "no connection")
    say(f"{plural(len(faults), 'check')} failed." if faults else "All checks passed.")
    return Outcome(success=not faults)


def _check_project(settings: Settings) -> None:
    settings = loading.with_rendered_project(settings)
    loading.accept_project(settings)
    add_project_slips(settings.project, diagnostics := Diagnostics())
    report(diagnostics.found, settings.reporter)
