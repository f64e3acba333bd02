"""From options to a project, its target and its packages."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.engines import engine_for
from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, UsageError
from sqlmill.files import FileSource, as_list, env_file_in
from sqlmill.parse.cache import Cache, digest
from sqlmill.project.options import Options
from sqlmill.project.profile import Target, load_target
from sqlmill.project.project import Project, Render, find_project_dir
from sqlmill.secrets import SECRET_PREFIX, secrets_among
from sqlmill.version import DBT_VERSION
from sqlmill.workspace.invocation import Invocation, Settings


class _ProjectFileScope(SettingsScope):
    """As in dbt, var() in dbt_project.yml sees vars.yml and --vars, and in a package's sees nothing."""

    renders_vars = True

    def __init__(self, settings: Settings, project: Project, reads: Reads | None) -> None:
        if project is settings.project:
            super().__init__(settings, {**project.file_vars, **settings.options.vars}, reads)
            self.where_to_set_vars = "dbt_project.yml cannot read its own vars: move them to vars.yml, or use --vars."
        else:
            super().__init__(settings, {}, reads)
            self.where_to_set_vars = "A package's dbt_project.yml sees no vars, so var() needs a default there."


def open_project(invocation: Invocation, files: FileSource | None = None) -> Settings:
    """Find the root project, and learn which values must never be shown."""
    root = find_project_dir(invocation.options.project_dir)
    environment = env_file_in(root) | dict(os.environ)
    secrets = invocation.reporter.secrets
    secrets.add(value for _, value in secrets_among(environment))
    secrets.add((value for _, value in secrets_among(invocation.options.vars)), readable=True)
    secrets.notice_copies(invocation.options.vars.values())
    project = Project.read(root, files or FileSource())
    secrets.add((value for _, value in secrets_among(project.vars)), readable=True)
    return Settings(invocation, project, environment, {})


def load_engine(
    settings: Settings,
    reads: Reads | None = None,
    read_target: Callable[[Options, Project, Render], Target] = load_target,
) -> Engine:
    scope = SettingsScope(settings, settings.options.vars, reads, allow_secrets=True)
    values: dict[bool, list[str]] = {True: [], False: []}  # by whether a secret went into them

    def render(text: str) -> object:
        value = scope.render_value(text)
        values[SECRET_PREFIX in text].append(str(value))
        return value

    target = read_target(settings.options, settings.project, render)

    def remember(inputs: list[str], make: Callable[[], object]) -> object:
        cache = Cache(settings.project.root, settings.flag("partial_parse", True), target)
        kept = cache.file(f"engine-{digest(target.name).hex()}", *inputs)
        if (value := kept.get(b"")) is None:
            kept.put(b"", value := make())
            cache.save(settings.reporter.secrets.in_files)
        return value

    engine = engine_for(target, remember)
    settings.reporter.keep_secret(engine.profile.credentials())
    if values[True]:
        _note_secrets_in_target(settings, engine, values[True], values[False])
    return engine


def with_target(settings: Settings, engine: Engine) -> Settings:
    target = engine.target
    fields = {
        **engine.profile.public_settings(),
        "database": engine.database,
        "schema": engine.schema,
        "type": engine.profile_type,
        "threads": target.threads,
        "name": target.name,
        "target_name": target.name,
        "profile_name": target.profile_name,
    }
    return replace(settings, target_fields=fields)


def _note_secrets_in_target(settings: Settings, engine: Engine, secret: list[str], plain: list[str]) -> None:
    """Jinja's `target` has all settings but the credentials, so it can read a secret host, user or schema."""
    for credential in set(engine.profile.credentials()).intersection(secret):
        secret.remove(credential)
    for _, value in secrets_among({**settings.environment, **settings.options.vars}):
        if any(value in setting for setting in secret):
            names = {"database": engine.database or "", "schema": engine.schema}
            places = [part for part, name in names.items() if value in name and name not in plain]
            settings.reporter.secrets.add([value], readable=True, places=places)


def with_rendered_project(settings: Settings, reads: Reads | None = None) -> Settings:
    return replace(settings, project=_rendered(settings, settings.project, reads))


def _rendered(settings: Settings, project: Project, reads: Reads | None) -> Project:
    return project.render(_ProjectFileScope(settings, project, reads).render_value)


def accept_project(settings: Settings) -> None:
    """Refuse a rendered root project that sqlmill cannot run, and take up its policy on warnings."""
    _check_version(settings, settings.project)
    _set_warning_policy(settings)


def _check_version(settings: Settings, project: Project) -> None:
    required = project.settings.get("require-dbt-version")
    if required and settings.flag("version_check", True):
        from sqlmill.packages.versions import satisfies

        if not satisfies(DBT_VERSION, required):
            message = f"'{project.name}' needs dbt {required}, and sqlmill follows dbt {DBT_VERSION}."
            raise project.error(f"{message} Pass --no-version-check to try anyway.", ["require-dbt-version"])


def _set_warning_policy(settings: Settings) -> None:
    policy = settings.flag("warn_error_options", {})
    if not isinstance(policy, dict):
        raise UsageError("warn_error_options takes a mapping with the keys error, warn and silence.")

    def names(*keys: str) -> list[str]:
        return as_list(next((policy[key] for key in keys if key in policy), None) or None)

    errors = ["all"] if settings.flag("warn_error", False) else names("error", "include")
    settings.reporter.treat_warnings(errors, names("warn", "exclude"), names("silence"))


def load_packages(settings: Settings, reads: Reads | None = None) -> dict[str, Project]:
    """With the root project."""
    root = settings.project
    packages = {root.name: root}
    if (root.root / "packages.yml").is_file() or (root.root / "dependencies.yml").is_file():
        from sqlmill.packages.missing import missing_packages

        if missing := missing_packages(root.root, root.packages_dir):
            raise ProjectError(f"Packages are listed but not installed: {', '.join(missing)}. Run `sqlmill deps`.")
    for installed in root.installed_packages():
        _check_version(settings, package := _rendered(settings, installed, reads))
        if other := packages.get(package.name):
            raise package.error(f"Another project is named '{package.name}' too, in {other.root}.", ["name"])
        packages[package.name] = package
    return packages
