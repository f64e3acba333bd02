"""deps."""

from __future__ import annotations

from contextlib import suppress

from sqlmill.commands.session import Outcome, masking_errors, new_invocation
from sqlmill.context.settings_scope import SettingsScope
from sqlmill.errors import SqlmillError
from sqlmill.events import Listener
from sqlmill.parse import loading
from sqlmill.project.options import Options
from sqlmill.workspace.invocation import Invocation


def open_without_database(invocation: Invocation) -> None:
    """Read dbt_project.yml for a command that works without a usable profile."""
    loading.open_project(invocation)
    try:
        loading.load_engine(invocation)
    except SqlmillError:
        invocation.target_fields = {}
    scope = SettingsScope(invocation, {**invocation.project.vars, **invocation.options.vars})

    def render(text: str) -> object:
        with suppress(SqlmillError):  # such as a model's setting that needs the target
            return scope.render_value(text)
        return text

    invocation.project.render(render)


def deps(
    options: Options | None = None,
    *,
    upgrade: bool = False,
    lock: bool = False,
    add_package: str | None = None,
    source: str = "hub",
    listener: Listener | None = None,
) -> Outcome:
    """Install the packages that packages.yml or dependencies.yml lists."""
    from sqlmill.packages import install

    invocation = new_invocation("deps", options, listener)
    with masking_errors(invocation.reporter):
        open_without_database(invocation)
        project = invocation.project
        install(
            project.root,
            project_name=project.name,
            install_path=project.packages_dir,
            render=SettingsScope(invocation, {**project.vars, **invocation.options.vars}, allow_secrets=True).render,
            say=invocation.reporter.info,
            upgrade=upgrade,
            lock_only=lock,
            add_package=add_package,
            source=source,
        )
    return Outcome(success=True)
