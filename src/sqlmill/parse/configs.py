"""A node's config: its defaults, the layers that override them, and their checks."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, closest, suggest
from sqlmill.graph.nodes import Json
from sqlmill.project.project import CONFIG_TREES, Project
from sqlmill.project.shapes import SHAPES, Shape, problems
from sqlmill.workspace.macros import MacroLibrary

_COMMON: Json = {
    "enabled": True,
    "alias": None,
    "schema": None,
    "database": None,
    "tags": [],
    "meta": {},
    "group": None,
    "static_analysis": None,
}
_BUILT: Json = {
    **_COMMON,
    "materialized": "view",
    "incremental_strategy": None,
    "batch_size": None,
    "lookback": 1,
    "begin": None,
    "persist_docs": {},
    "post-hook": [],
    "pre-hook": [],
    "quoting": {},
    "column_types": {},
    "full_refresh": None,
    "unique_key": None,
    "on_schema_change": "ignore",
    "on_configuration_change": "apply",
    "grants": {},
    "packages": [],
    "docs": {"show": True, "node_color": None},
    "event_time": None,
    "concurrent_batches": None,
    "contract": {"enforced": False, "alias_types": True},
}
# Values here are shared between nodes, so a merge replaces them and never changes them.
DEFAULTS: dict[str, Json] = {
    "models": {
        **_BUILT,
        "access": "protected",
        "freshness": None,
        "on_error": None,
        "latest_version_pointer": {"enabled": None, "alias": None},
    },
    "seeds": {**_BUILT, "materialized": "seed", "delimiter": ",", "quote_columns": None},
    "snapshots": {
        **_BUILT,
        **dict.fromkeys(("strategy", "target_schema", "target_database", "updated_at", "check_cols")),
        "materialized": "snapshot",
        "dbt_valid_to_current": None,
        "snapshot_meta_column_names": dict.fromkeys(
            ("dbt_valid_to", "dbt_valid_from", "dbt_scd_id", "dbt_updated_at", "dbt_is_deleted")
        ),
    },
    "analyses": _BUILT,
    "operations": _BUILT,
    "functions": {
        **_BUILT,
        "materialized": "function",
        "type": "scalar",
        "volatility": None,
        "runtime_version": None,
        "entry_point": None,
    },
    "data_tests": {
        **_COMMON,
        "schema": "dbt_test__audit",
        "materialized": "test",
        "severity": "ERROR",
        **dict.fromkeys(("store_failures", "store_failures_as", "sql_header", "where", "limit")),
        "fail_calc": "count(*)",
        "warn_if": "!= 0",
        "error_if": "!= 0",
    },
    "sources": {
        **dict.fromkeys(("event_time", "freshness", "loaded_at_field", "loaded_at_query", "static_analysis")),
        "enabled": True,
        "meta": {},
        "tags": [],
    },
    "unit_tests": {"tags": [], "meta": {}, "enabled": True, "static_analysis": None},
    "exposures": {"enabled": True, "tags": [], "meta": {}},
}
_WITHOUT_DEFAULTS = {
    "models": ("incremental_predicates", "predicates", "merge_update_columns", "merge_exclude_columns", "indexes"),
    "seeds": ("encoding", "indexes"),
    "snapshots": ("hard_deletes", "invalidate_hard_deletes", "indexes"),
}
# A portable project sets these beside the rest.
_OF_OTHER_ENGINES = (
    *("partition_by", "partitioned_by", "partitions", "cluster_by", "clustered_by", "sort", "sort_type", "dist"),
    *("file_format", "location_root", "labels", "transient", "query_tag", "copy_grants", "secure", "bind"),
    *("unlogged", "options", "format", "location", "properties", "tblproperties", "databricks_tags"),
)
KNOWN_KEYS = frozenset({"pre_hook", "post_hook", "description", "vars"}).union(
    *DEFAULTS.values(), *_WITHOUT_DEFAULTS.values(), _OF_OTHER_ENGINES
)
_CHOICES = {
    "on_schema_change": ("ignore", "fail", "append_new_columns", "sync_all_columns"),
    "on_configuration_change": ("apply", "continue", "fail"),
    "on_error": ("skip_children", "continue"),
    "hard_deletes": ("ignore", "invalidate", "new_record"),
    "access": ("private", "protected", "public"),
    "store_failures_as": ("table", "view", "ephemeral"),
    "severity": ("error", "warn"),
    "volatility": ("deterministic", "stable", "non-deterministic"),
}
_OTHER_MATERIALIZATIONS = (None, "ephemeral", "seed", "snapshot", "test", "function", "materialized_view")
_MERGED_BY_KEY = frozenset({"meta", "column_types", "quoting", "docs", "contract", "snapshot_meta_column_names"})
_HOOKS = {"pre_hook": "pre-hook", "post_hook": "post-hook", "pre-hook": "pre-hook", "post-hook": "post-hook"}


class ConfigError(ProjectError):
    """`key` lets the caller find the line."""

    def __init__(self, message: str, key: str, is_harmless: bool = False, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.key, self.is_harmless, self.is_refusal = key, is_harmless, is_refusal


@cache
def _keys_of(section: str) -> frozenset[str]:
    """The configs that mean something to one kind of node. Any other, such as `owner`, is the user's own."""
    return frozenset(_BUILT).union(DEFAULTS.get(section, ()), _WITHOUT_DEFAULTS.get(section, ()))


@cache
def _shapes_of(section: str) -> dict[str, Shape]:
    return {key: shape for key, shape in SHAPES.items() if key in _keys_of(section)}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def as_hook(hook: Any, key: str) -> Json:
    if isinstance(hook, str):
        try:
            hook = json.loads(hook) if hook.startswith('{"') else {"sql": hook}
        except ValueError:
            hook = {"sql": hook}
    if not isinstance(hook, dict) or not isinstance(hook.get("sql"), str):
        raise ConfigError(f"Each '{key}' must be SQL text, or a mapping with 'sql'.", key)
    return {"sql": hook["sql"], "transaction": hook.get("transaction", True), "index": hook.get("index")}


def merge(config: Json, layer: Json, section: str) -> None:
    """Lay one layer over a config, by dbt's rule for each key."""
    for message, keys in problems(layer, _shapes_of(section)):
        if len(keys) == 1 or "must be" in message:  # an unknown inner key is only a slip
            raise ConfigError(message, keys[0])
    for key, value in layer.items():
        if key in _HOOKS:
            hooks = [as_hook(hook, key) for hook in _listed(value) if hook is not None]
            config[_HOOKS[key]] = [*config.get(_HOOKS[key], ()), *hooks]
        elif key in ("tags", "packages"):
            config[key] = [*config.get(key, ()), *_listed(value)]
        elif (key in _MERGED_BY_KEY or key == "grants") and key in _keys_of(section):
            before = config.get(key) or {}
            config[key] = _with_grants(before, value or {}) if key == "grants" else {**before, **(value or {})}
        else:
            if value is not None or key not in ("enabled", "severity", "materialized"):
                config[key] = value


def _with_grants(before: Json, layer: Json) -> Json:
    grants = dict(before)
    for privilege, grantees in layer.items():
        name = privilege.lstrip("+")
        grants[name] = [*(grants.get(name, []) if privilege.startswith("+") else []), *_listed(grantees)]
    return grants


@cache
def near_miss(key: str, known: frozenset[str]) -> str | None:
    return closest(key, known, 0.84)


def _is_choice(key: str, value: Any) -> bool:
    return (str(value).lower() if key == "severity" else value) in _CHOICES[key]


def slips(layer: Json, section: str, engine: Engine, macros: MacroLibrary) -> Iterator[ConfigError]:
    """Keys and values that are nearly, but not, ones that mean something."""
    for message, keys in problems(layer, _shapes_of(section)):
        yield ConfigError(message, keys[0])
    for key, value in layer.items():
        if key in engine.capabilities.refused_configs and value:
            yield ConfigError(
                f"sqlmill does not support the config '{key}' on {engine.profile_type}.", key, is_refusal=True
            )
        elif key in ("tests", "data_tests", "columns") and isinstance(value, list) and not macros.reads_config(key):
            message = f"'{key}' is not a config. Move it out of 'config', to the level of 'name'."
            yield ConfigError(message, key)
        elif key == "materialized" and value not in (*engine.capabilities.materializations, *_OTHER_MATERIALIZATIONS):
            is_custom = macros.materialization(str(value), is_engines_own=False, packages_override=True)
            if not is_custom and (hint := suggest(str(value), (*engine.capabilities.materializations, "ephemeral"))):
                yield ConfigError(f"There is no materialization '{value}'.{hint}", key)
        elif key not in KNOWN_KEYS:
            known = KNOWN_KEYS.union(engine.capabilities.configs, engine.config_aliases)
            if key not in known and (meant := near_miss(str(key).lstrip("+"), known)) and not macros.reads_config(key):
                is_idle = meant in _OF_OTHER_ENGINES and meant not in engine.capabilities.configs
                yield ConfigError(f"Unknown config '{key}'. Did you mean '{meant}'?", key, is_harmless=is_idle)
        elif key in _CHOICES and key in _keys_of(section) and value and not _is_choice(key, value):
            hint = suggest(str(value), _CHOICES[key]) or f" Use one of: {', '.join(_CHOICES[key])}."
            yield ConfigError(f"'{key}' cannot be '{value}'.{hint}", key)


def own_settings(level: Json) -> Json:
    """A level of dbt_project.yml holds settings, and mappings without a + for the folders below it."""
    return {
        str(key).lstrip("+ "): value
        for key, value in level.items()
        if str(key).startswith("+") or not (isinstance(value, dict) or (value is None and key not in KNOWN_KEYS))
    }


def is_stray(key: Any, value: Any, path: tuple[str, ...], packages: Collection[str]) -> bool:
    """Whether a folder or package was given a bare value, as `+materialized:table` without its space gives."""
    if str(key).startswith("+") or key in KNOWN_KEYS or isinstance(value, dict | None):
        return False
    return str(value).startswith("+") or (len(path) == 1 and key in packages)


class ConfigTree:
    """`models:`, `seeds:` and the like in one dbt_project.yml."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.reached: set[tuple[str, ...]] = set()
        self._layers: dict[tuple[str, ...], tuple[Json, Json]] = {}

    def layers(self, section: str, fqn: Sequence[str]) -> list[tuple[Json, Json]]:
        """What applies to a node, from the top down, each as rendered and as written."""
        level, raw = self.project.settings.get(section), self.project.raw.get(section)
        path: tuple[str, ...] = (section,)
        found = []
        for name in (*fqn, ""):
            if not isinstance(level, dict):
                break
            if path not in self._layers:
                self._layers[path] = own_settings(level), own_settings(raw if isinstance(raw, dict) else {})
                self.reached.add(path)
            if self._layers[path][0]:
                found.append(self._layers[path])
            level, raw, path = (
                level.get(name),
                raw.get(name) if isinstance(raw, dict) else None,
                (*path, name),
            )
        return found

    def levels(self) -> Iterator[tuple[tuple[str, ...], Json]]:
        pending: list[tuple[tuple[str, ...], Any]] = [
            ((section,), self.project.settings.get(section)) for section in CONFIG_TREES
        ]
        while pending:
            path, level = pending.pop()
            if isinstance(level, dict):
                yield path, level
                pending += [((*path, key), item) for key, item in level.items() if not str(key).startswith("+")]
