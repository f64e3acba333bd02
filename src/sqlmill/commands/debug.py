"""debug."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable

from sqlmill.commands.session import Outcome, new_invocation
from sqlmill.errors import SqlmillError
from sqlmill.events import Listener
from sqlmill.parse import loading
from sqlmill.project.options import Options
from sqlmill.version import DBT_VERSION, __version__


def debug(
    options: Options | None = None, *, connection_only: bool = False, listener: Listener | None = None
) -> Outcome:
    """Check the project file, the profile and the connection."""
    invocation = new_invocation("debug", options, listener)
    say = invocation.reporter.info
    say(f"sqlmill {__version__}, following dbt {DBT_VERSION}, on Python {sys.version.split()[0]}")

    def check(label: str, fault: str, step: Callable[[], object]) -> bool:
        try:
            step()
        except SqlmillError as error:
            say(f"  {label} [ERROR {fault}]\n    {error}")
            return False
        say(f"  {label} [OK]")
        return True

    def connect() -> None:
        try:
            invocation.database.connection().execute("select 1")
        finally:
            invocation.database.close()

    passed = [check("dbt_project.yml file", "invalid", lambda: loading.open_project(invocation))]
    if passed[0]:
        passed.append(check("profiles.yml file", "invalid", lambda: loading.load_engine(invocation)))
    if all(passed):
        if not connection_only:
            passed.append(
                check(
                    "Project settings",
                    "invalid",
                    lambda: loading.render_project(invocation, invocation.project),
                )
            )
            say(f"  git, for packages and review [{'OK' if shutil.which('git') else 'not found'}]")
        say(f"Target, from {invocation.engine.target.path}:")
        say(
            "\n".join(f"  {key}: {value}" for key, value in invocation.target_fields.items() if value not in (None, {}))
        )
        passed.append(check("Connection test:", "no connection", connect))
    failures = passed.count(False)
    say(f"{failures} {'check' if failures == 1 else 'checks'} failed." if failures else "All checks passed.")
    return Outcome(success=not failures)
