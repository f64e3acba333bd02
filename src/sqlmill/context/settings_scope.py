"""The names that Jinja in profiles.yml, dbt_project.yml and properties files can use."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, ClassVar

from jinja2.utils import missing
from msgspec import Struct

from sqlmill.context.functions import FUNCTIONS, Modules
from sqlmill.errors import TemplateError, suggest
from sqlmill.events import Note, Output
from sqlmill.graph.nodes import Json, Node, copied
from sqlmill.jinja.environment import has_jinja, names_in, render, render_value
from sqlmill.project.profile import PROFILES_FILE, profiles_dirs
from sqlmill.secrets import SECRET_PREFIX
from sqlmill.workspace.invocation import Settings

_FLAG_DEFAULTS: Json = {
    **dict.fromkeys(("full_refresh", "store_failures", "empty", "fail_fast", "debug", "quiet", "warn_error"), False),
    **dict.fromkeys(("introspect", "partial_parse", "version_check", "write_json", "use_colors"), True),
    **dict.fromkeys(("target_path", "invocation_command")),
    "indirect_selection": "eager",
    # sqlmill has no such options. A template gets what dbt gives when they are not set.
    **dict.fromkeys(("send_anonymous_usage_stats", "cache_selected_only", "log_cache_events"), False),
    **dict.fromkeys(("use_experimental_parser", "require_sql_header_in_test_configs"), False),
    "hints_enabled": True,
    "static_parser": True,
    "printer_width": 80,
    "maximum_seed_size_mib": 1,
    "log_format": "default",
}


def read_flag(settings: Settings, name: str) -> object:
    """Raises KeyError for a name that `flags` does not have."""
    if name == "WHICH":
        return settings.invocation.command.split()[-1].replace("ls", "list")
    if name == "NO_PRINT":
        return not settings.options.print
    if name == "PROFILES_DIR":
        folders = profiles_dirs(settings.options, settings.project.root)
        return str(next((folder for folder in folders if (folder / PROFILES_FILE).is_file()), folders[-1]))
    if name == "LOG_PATH":
        return str(settings.log_dir)
    if name == "WARN_ERROR_OPTIONS":
        return {"error": [], "warn": [], "silence": [], **settings.flag("warn_error_options", {})}
    value = settings.flag(name.lower(), _FLAG_DEFAULTS[name.lower()])
    return value if isinstance(value, int | str | None) else str(value)


class Reads(Struct):
    """What Jinja has read from outside the project's files, which decides how long its results can be kept."""

    environment: set[str] = set()
    flags: set[str] = set()
    is_repeatable: bool = True

    def include(self, other: Reads) -> None:
        self.environment |= other.environment
        self.flags |= other.flags


class Flags:
    def __init__(self, scope: SettingsScope) -> None:
        self._scope = scope

    def __getitem__(self, name: str) -> object:
        value = read_flag(self._scope.workspace, name)
        self._scope.reads.flags.add(name)
        return value


class Var:
    def __init__(self, scope: SettingsScope) -> None:
        self._scope = scope

    def __call__(self, var_name: str, default: object = missing) -> object:
        scope = self._scope
        if var_name in scope.variables:
            value = scope.variables[var_name]
            return scope.render_var(value) if isinstance(value, str) and has_jinja(value) else value
        if default is not missing:
            return default
        if scope.allows_undefined:
            return None
        hint = suggest(var_name, scope.variables) or f" {scope.where_to_set_vars}"
        raise TemplateError(f"Required var '{var_name}' is not set.{hint}")

    def has_var(self, var_name: str) -> bool:
        return var_name in self._scope.variables


class SettingsScope:
    """Each name in `members` is an attribute here, and is worked out only if a template uses it."""

    members: ClassVar[frozenset[str]] = frozenset(
        {"env_var", "var", "target", "flags", "modules", "log", "print", "project_name", "thread_id"}
        | {"invocation_id", "run_started_at", "invocation_args_dict", "dbt_metadata_envs"}
    )
    allows_undefined = writes_files = False
    renders_vars = False
    where_to_set_vars = "Set it under vars: in dbt_project.yml, or with --vars."
    node: Node | None = None

    def __init__(
        self,
        settings: Settings,
        variables: Mapping[str, object],
        reads: Reads | None = None,
        allow_secrets: bool = False,
    ) -> None:
        self.workspace, self.variables, self.allow_secrets = settings, variables, allow_secrets
        self.reads = reads or Reads()
        self.environment = settings.environment
        self.values: dict[str, Any] = {}

    def lookup(self, name: str) -> Any:
        if name not in self.values:
            self.values[name] = self.resolve(name)
        return self.values[name]

    def resolve(self, name: str) -> object:
        return self.member(name) if name in self.members else FUNCTIONS.get(name, missing)

    def member(self, name: str) -> object:
        return getattr(self, name, missing)

    def render(self, string: object) -> str:
        return render(str(string), self)

    def render_var(self, text: str) -> str:
        """Jinja inside a var stays as it is if it uses a name, such as `ref`, that only a node has."""
        if self.renders_vars and all(self.lookup(name) is not missing for name in names_in(text)):
            return self.render(text)
        return text

    def render_value(self, text: str) -> Any:
        value = render_value(text, self)
        return copied(value) if type(value) in (dict, list) else value  # it may be a var's, which templates share

    def render_all(self, value: Any, render_text: Callable[[str], Any] | None = None) -> Any:
        """Render every text inside a YAML value."""
        if isinstance(value, str):
            return (render_text or self.render_value)(value)
        if isinstance(value, dict):
            return {key: self.render_all(item, render_text) for key, item in value.items()}
        return [self.render_all(item, render_text) for item in value] if isinstance(value, list) else value

    def mark_unrepeatable(self) -> None:
        self.reads.is_repeatable = False

    def env_var(self, var: str, default: object = missing) -> object:
        if var.startswith(SECRET_PREFIX) and not self.allow_secrets:
            raise TemplateError(f"The secret {var} may be used only in profiles.yml and packages.yml.")
        self.reads.environment.add(var)
        if (value := self.environment.get(var, default)) is missing:
            raise TemplateError(f"The environment variable '{var}' is required, and is not set.")
        return value

    def log(self, msg: object, info: bool = False) -> str:
        if info:
            self.mark_unrepeatable()
        name = "JinjaLogInfo" if info else "JinjaLogDebug"
        self.workspace.reporter.emit(Note("info" if info else "debug", str(msg), name, self.node))
        return ""

    def print(self, msg: object) -> str:
        self.mark_unrepeatable()
        if self.workspace.options.print:
            self.workspace.reporter.emit(Output(str(msg)))
        return ""

    @property
    def var(self) -> Var:
        return Var(self)

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def modules(self) -> Modules:
        return Modules(self.mark_unrepeatable)

    @property
    def target(self) -> Json:
        return copied(self.workspace.target_fields)

    @property
    def project_name(self) -> str:
        return self.workspace.project.name

    @property
    def thread_id(self) -> str:
        return threading.current_thread().name

    @property
    def invocation_id(self) -> str:
        self.mark_unrepeatable()
        return self.workspace.invocation.id

    @property
    def run_started_at(self) -> datetime:
        self.mark_unrepeatable()
        return self.workspace.invocation.started_at

    @property
    def invocation_args_dict(self) -> Json:
        self.mark_unrepeatable()
        settings = self.workspace
        names = (*_FLAG_DEFAULTS, "log_path", "profiles_dir", "warn_error_options")
        flags = {name: value for name in names if (value := read_flag(settings, name.upper())) is not None}
        return copied(settings.project.flags | flags | settings.arguments)

    @property
    def dbt_metadata_envs(self) -> dict[str, str]:
        self.mark_unrepeatable()
        prefix = "DBT_ENV_CUSTOM_ENV_"
        return {name.removeprefix(prefix): value for name, value in self.environment.items() if name.startswith(prefix)}
