"""From options to a project, its target and its packages."""

from __future__ import annotations

import io
from typing import Any

from sqlmill.context.settings_scope import SettingsScope
from sqlmill.engines import engine_for
from sqlmill.errors import ProjectError, UsageError
from sqlmill.files import read_text
from sqlmill.project.profile import load_target
from sqlmill.project.project import Project, find_project_dir
from sqlmill.secrets import SECRET_PREFIX, secrets_among
from sqlmill.version import DBT_VERSION
from sqlmill.workspace.invocation import Invocation

# dbt's other flags either are acted on, or change only its warnings and its speed.
_UNSUPPORTED_FLAGS = (
    "allow_jinja_file_extensions",
    "builtin_macros_prefer_overrides",
    "require_corrected_analysis_fqns",
    "support_custom_ref_kwargs",
    "use_catalogs_v2",
)


class _ProjectFileScope(SettingsScope):
    """As in dbt, var() in dbt_project.yml sees vars.yml and --vars, and in a package's sees nothing."""

    renders_vars = True

    def __init__(self, invocation: Invocation, project: Project) -> None:
        if project is invocation.project:
            super().__init__(invocation, {**project.file_vars, **invocation.options.vars})
            self.where_to_set_vars = "dbt_project.yml cannot read its own vars: move them to vars.yml, or use --vars."
        else:
            super().__init__(invocation, {})
            self.where_to_set_vars = "A package's dbt_project.yml sees no vars, so var() needs a default there."


def open_project(invocation: Invocation) -> None:
    """Find the root project, and learn which values must never be shown."""
    root = find_project_dir(invocation.options.project_dir)
    if (root / ".env").is_file():
        from dotenv import dotenv_values

        found = dotenv_values(stream=io.StringIO(read_text(root / ".env", ".env")))
        invocation.environment = {k: v for k, v in found.items() if v is not None} | dict(invocation.environment)
    secrets = invocation.reporter.secrets
    secrets.add(value for _, value in secrets_among(invocation.environment))
    secrets.add((value for _, value in secrets_among(invocation.options.vars)), readable=True)
    secrets.notice_copies(invocation.options.vars.values())
    invocation.project = Project(root)
    secrets.add((value for _, value in secrets_among(invocation.project.vars)), readable=True)


def load_engine(invocation: Invocation) -> None:
    scope = SettingsScope(invocation, invocation.options.vars, allow_secrets=True)
    settings: dict[bool, list[str]] = {True: [], False: []}  # by whether a secret went into them

    def render(text: str) -> Any:
        value = scope.render_value(text)
        settings[SECRET_PREFIX in text].append(str(value))
        return value

    invocation.use_engine(engine_for(load_target(invocation.options, invocation.project, render)))
    invocation.reporter.keep_secret(invocation.engine.secrets())
    if settings[True]:
        _note_secrets_in_target(invocation, settings[True], settings[False])


def _note_secrets_in_target(invocation: Invocation, secret: list[str], plain: list[str]) -> None:
    """Jinja's `target` has all settings but the credentials, so it can read a secret host, user or schema."""
    engine = invocation.engine
    for credential in set(engine.secrets()).intersection(secret):
        secret.remove(credential)
    for _, value in secrets_among({**invocation.environment, **invocation.options.vars}):
        if any(value in setting for setting in secret):
            names = {"database": engine.database or "", "schema": engine.schema}
            places = [part for part, name in names.items() if value in name and name not in plain]
            invocation.reporter.secrets.add([value], readable=True, places=places)


def render_project(invocation: Invocation, project: Project) -> None:
    project.render(_ProjectFileScope(invocation, project).render_value)
    required = project.settings.get("require-dbt-version")
    if required and invocation.flag("version_check", True):
        from sqlmill.packages import satisfies

        if not satisfies(DBT_VERSION, required):
            message = f"'{project.name}' needs dbt {required}, and sqlmill follows dbt {DBT_VERSION}."
            raise project.error(f"{message} Pass --no-version-check to try anyway.", ["require-dbt-version"])
    if project is invocation.project:
        _set_warning_policy(invocation)
        _refuse_unsupported(project)
        for error, is_harmless in project.misspelt_keys():
            invocation.complain("CustomTopLevelKeyDeprecation", error, may_stop=not is_harmless)


def _refuse_unsupported(project: Project) -> None:
    for flag in _UNSUPPORTED_FLAGS:
        if project.flags.get(flag):
            raise project.error(f"sqlmill does not support the flag '{flag}'.", ["flags", flag])
    if (project.root / "catalogs.yml").is_file():
        raise ProjectError("sqlmill does not support catalog integrations.", "catalogs.yml")


def _set_warning_policy(invocation: Invocation) -> None:
    policy = invocation.flag("warn_error_options", {})
    if not isinstance(policy, dict):
        raise UsageError("warn_error_options takes a mapping with the keys error, warn and silence.")

    def names(*keys: str) -> list[str]:
        value: Any = next((policy[key] for key in keys if key in policy), [])
        return [value] if isinstance(value, str) else list(value or [])

    errors = ["all"] if invocation.flag("warn_error", False) else names("error", "include")
    invocation.reporter.treat_warnings(errors, names("warn", "exclude"), names("silence"))


def load_packages(invocation: Invocation) -> None:
    root = invocation.project
    invocation.packages = {root.name: root}
    if (root.root / "packages.yml").is_file() or (root.root / "dependencies.yml").is_file():
        from sqlmill.packages import missing_packages

        if missing := missing_packages(root.root, root.packages_dir):
            raise ProjectError(f"Packages are listed but not installed: {', '.join(missing)}. Run `sqlmill deps`.")
    for package in root.installed_packages():
        render_project(invocation, package)
        if other := invocation.packages.get(package.name):
            raise package.error(f"Another project is named '{package.name}' too, in {other.root}.", ["name"])
        invocation.packages[package.name] = package
        for error, _ in package.misspelt_keys():
            invocation.reporter.warn("CustomTopLevelKeyDeprecation", str(error))


def load(invocation: Invocation) -> None:
    open_project(invocation)
    load_engine(invocation)
    render_project(invocation, invocation.project)
    load_packages(invocation)
