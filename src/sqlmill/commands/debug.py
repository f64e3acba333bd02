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
from sqlmill.project.project import PROJECT_FILE
from sqlmill.version import DBT_VERSION, __version__


def debug(
    options: Options | None = None, *, connection_only: bool = False, listener: Listener | None = None
) -> Outcome:
    """Check the project file, the profile and the connection."""
    invocation = new_invocation("debug", options, listener)
    say = invocation.reporter.info
    say(f"sqlmill {__version__}, following dbt {DBT_VERSION}, on Python {sys.version.split()[0]}")

    def fault_in(step: Callable[[], object]) -> SqlmillError | None:
        try:
            step()
        except SqlmillError as error:
            return error
        return None

    def connect() -> None:
        try:
            invocation.database.connection().execute("select 1")
        finally:
            invocation.database.close()

    def report(label: str, fault: SqlmillError | None, verdict: str = "invalid") -> bool:
        say(f"  {label} [ERROR {verdict}]\n    {fault}" if fault else f"  {label} [OK]")
        return fault is None

    if unreadable := fault_in(lambda: loading.open_project(invocation)):
        passed = [report("dbt_project.yml file", unreadable)]
    else:
        fault = fault_in(lambda: loading.load_engine(invocation))
        at_fault = PROJECT_FILE if fault and fault.path == PROJECT_FILE else "profiles.yml"
        passed = [report(f"{at_fault} file", fault)]
        if passed[0] and not connection_only:
            fault = fault_in(lambda: loading.render_project(invocation, invocation.project))
            passed.append(report("dbt_project.yml file", fault))
            say(f"  git, for packages and review [{'OK' if shutil.which('git') else 'not found'}]")
        if passed[0]:
            say(f"Target, from {invocation.engine.target.path}:")
            fields = invocation.target_fields.items()
            say("\n".join(f"  {key}: {value}" for key, value in fields if value not in (None, {})))
            passed.append(report("Connection test:", fault_in(connect), "no connection"))
    failures = passed.count(False)
    say(f"{failures} {'check' if failures == 1 else 'checks'} failed." if failures else "All checks passed.")
    return Outcome(success=not failures)
