"""A node's config: the layers that override its defaults, and their checks."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from sqlmill.engines.engine import Engine
from sqlmill.errors import ProjectError, closest, suggest
from sqlmill.files import as_list
from sqlmill.graph.nodes import Json
from sqlmill.project.config_keys import BUILT, HOOK_SPELLINGS, KEYS, KNOWN_CONFIGS, OF_ENGINES, SHAPES, Merge, keys_with
from sqlmill.project.project import CONFIG_TREES, Project
from sqlmill.project.shapes import Shape, problems
from sqlmill.workspace.macros import MacroLibrary

_OTHER_MATERIALIZATIONS = (None, "ephemeral", "seed", "snapshot", "test", "function", "materialized_view")
_OF_OTHER_ENGINES = keys_with(OF_ENGINES)
_MERGES = {name: key.merge for name, key in KEYS.items() if key.merge is not Merge.REPLACE}
_MERGES |= dict.fromkeys(HOOK_SPELLINGS, Merge.HOOKS)
_CHOICES = {name: key.shape.choices for name, key in KEYS.items() if key.shape.choices}


class ConfigError(ProjectError):
    """`key` lets the caller find the line."""

    def __init__(self, message: str, key: str, is_harmless: bool = False, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.key, self.is_harmless, self.is_refusal = key, is_harmless, is_refusal


@cache
def _keys_of(section: str) -> frozenset[str]:
    """The configs that mean something to one kind of node. Any other, such as `owner`, is the user's own."""
    return frozenset(name for name, key in KEYS.items() if section in key.kinds or set(BUILT) <= set(key.kinds))


@cache
def _shapes_of(section: str) -> dict[str, Shape]:
    return {key: shape for key, shape in SHAPES.items() if key in _keys_of(section)}


def as_hook(hook: object, key: str) -> Json:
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
        if len(keys) == 1 or "must be" in message:  # an unknown inner key is a mistake that dbt ignores
            raise ConfigError(message, keys[0])
    for key, value in layer.items():
        if key not in _MERGES:
            config[key] = value
        elif (rule := _MERGES[key]) is Merge.HOOKS:
            hooks = [as_hook(hook, key) for hook in as_list(value) if hook is not None]
            config[HOOK_SPELLINGS[key]] = [*config.get(HOOK_SPELLINGS[key], ()), *hooks]
        elif rule is Merge.APPEND:
            config[key] = [*config.get(key, ()), *as_list(value)]
        elif rule is Merge.GRANTS:
            config[key] = _with_grants(config.get(key) or {}, value or {})
        elif rule is Merge.BY_KEY and key in _keys_of(section):
            config[key] = {**(config.get(key) or {}), **(value or {})}
        elif value is not None or rule is not Merge.UNLESS_NULL:
            config[key] = value


def _with_grants(before: Json, layer: Json) -> Json:
    grants = dict(before)
    for privilege, grantees in layer.items():
        name = privilege.lstrip("+")
        grants[name] = [*(grants.get(name, []) if privilege.startswith("+") else []), *as_list(grantees)]
    return grants


@cache
def near_miss(key: str, known: frozenset[str]) -> str | None:
    return closest(key, known, 0.84)


def _is_choice(key: str, value: object) -> bool:
    return (str(value).lower() if key == "severity" else value) in _CHOICES[key]


def config_mistakes(layer: Json, section: str, engine: Engine, macros: MacroLibrary) -> Iterator[ConfigError]:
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
            is_custom = macros.materialization(str(value))
            if not is_custom and (hint := suggest(str(value), (*engine.capabilities.materializations, "ephemeral"))):
                yield ConfigError(f"There is no materialization '{value}'.{hint}", key)
        elif key not in KNOWN_CONFIGS:
            known = KNOWN_CONFIGS.union(engine.capabilities.configs, engine.config_aliases)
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
        if str(key).startswith("+") or not (isinstance(value, dict) or (value is None and key not in KNOWN_CONFIGS))
    }


def is_stray(key: object, value: object, path: tuple[str, ...], packages: Collection[str]) -> bool:
    """Whether a folder or package was given a bare value, as `+materialized:table` without its space gives."""
    if str(key).startswith("+") or key in KNOWN_CONFIGS or isinstance(value, dict | None):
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
            level, raw, path = (level.get(name), raw.get(name) if isinstance(raw, dict) else None, (*path, name))
        return found

    def levels(self) -> Iterator[tuple[tuple[str, ...], Json]]:
        pending: list[tuple[tuple[str, ...], object]] = [
            ((section,), self.project.settings.get(section)) for section in CONFIG_TREES
        ]
        while pending:
            path, level = pending.pop()
            if isinstance(level, dict):
                yield path, level
                pending += [((*path, key), item) for key, item in level.items() if not str(key).startswith("+")]
