"""deps."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from sqlmill.commands.session import Outcome, masking_errors, new_invocation
from sqlmill.context.settings_scope import SettingsScope
from sqlmill.errors import SqlmillError
from sqlmill.events import Listener
from sqlmill.parse import loading
from sqlmill.project.options import Options
from sqlmill.workspace.invocation import Invocation, Settings


def open_without_database(invocation: Invocation) -> Settings:
    """Read dbt_project.yml for a command that works without a usable profile."""
    settings = loading.open_project(invocation)
    with suppress(SqlmillError):
        settings = loading.with_target(settings, loading.load_engine(settings))
    scope = SettingsScope(settings, {**settings.project.vars, **settings.options.vars})

    def render(text: str) -> object:
        with suppress(SqlmillError):  # such as a model's setting that needs the target
            return scope.render_value(text)
        return text

    return replace(settings, project=settings.project.render(render))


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
    from sqlmill.packages.installer import install

    invocation = new_invocation("deps", options, listener)
    with masking_errors(invocation.reporter):
        settings = open_without_database(invocation)
        project = settings.project
        install(
            project.root,
            project_name=project.name,
            install_path=project.packages_dir,
            render=SettingsScope(settings, {**project.vars, **settings.options.vars}, allow_secrets=True).render,
            say=settings.reporter.info,
            upgrade=upgrade,
            lock_only=lock,
            add_package=add_package,
            source=source,
        )
    return Outcome(success=True)
