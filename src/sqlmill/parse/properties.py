"""Properties files: their entries, the keys that those may have, and the Jinja inside them."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.errors import ProjectError, SqlmillError, TemplateError, suggest
from sqlmill.files import as_list, yaml_position
from sqlmill.graph.nodes import Json
from sqlmill.jinja.environment import has_jinja
from sqlmill.parse.configs import near_miss
from sqlmill.parse.diagnostics import Diagnostics, names_in
from sqlmill.parse.discovery import File
from sqlmill.project.config_keys import HOOK_SPELLINGS, SHAPES
from sqlmill.project.shapes import problems
from sqlmill.workspace.workspace import Workspace

Keys = tuple[str | int, ...]


def _keys(*groups: str) -> frozenset[str]:
    return frozenset(" ".join(groups).split())


_DESCRIBED = "name description config meta tags docs"
_TESTED = "columns tests data_tests"
_FRESHNESS = "freshness loaded_at_field loaded_at_query quoting"
KEYS = {
    "": _keys(
        "version models seeds snapshots sources analyses macros exposures groups data_tests tests unit_tests",
        "functions metrics semantic_models saved_queries anchors",
    ),
    "models": _keys(
        _DESCRIBED,
        _TESTED,
        "access group constraints versions latest_version deprecation_date time_spine freshness",
        "semantic_model metrics agg_time_dimension primary_entity derived_semantics",
    ),
    "versions": _keys(_DESCRIBED, _TESTED, "v defined_in constraints access deprecation_date"),
    "seeds": _keys(_DESCRIBED, _TESTED),
    "snapshots": _keys(_DESCRIBED, _TESTED, "relation"),
    "analyses": _keys(_DESCRIBED, "columns"),
    "functions": _keys(_DESCRIBED, _TESTED, "arguments returns overloads"),
    "macros": _keys(_DESCRIBED, "arguments"),
    "data_tests": _keys(_DESCRIBED),
    "sources": _keys(_DESCRIBED, _FRESHNESS, "database schema loader tables overrides"),
    "tables": _keys(_DESCRIBED, _TESTED, _FRESHNESS, "identifier external"),
    "columns": _keys(
        _DESCRIBED,
        "tests data_tests data_type constraints quote granularity dimension entity include exclude",
    ),
    "constraints": _keys("type name expression columns to to_columns warn_unenforced warn_unsupported"),
    "exposures": _keys(_DESCRIBED, "type owner label maturity url depends_on"),
    "groups": _keys(_DESCRIBED, "owner"),
    "unit_tests": _keys(_DESCRIBED, "model given expect overrides versions"),
}
KEYS["tests"] = KEYS["data_tests"]
_OF_ENTRIES = _keys("columns tables config meta schema database freshness loaded_at_field given expect")
_PLAIN = _keys("name description", _TESTED)  # all that most entries hold
_CONFIGS = _keys("materialized unique_key incremental_strategy enabled column_types strategy contract grants")
# These hold Jinja that needs more than settings, so they are rendered where they are used.
_RENDERED_LATER = frozenset(HOOK_SPELLINGS) | _keys(
    "description tests data_tests columns tables versions loaded_at_query relation sql_header",
    "constraints metrics semantic_model derived_semantics",
)


def _holds_anchor(text: str, key: object) -> bool:
    """Whether a top-level key is there to hold values that other places repeat."""
    block = re.search(rf"^{re.escape(str(key))}:.*(?:\n(?:[ #-].*)?)*", text, re.M)
    return bool(block and re.search(r"[\s\[]&\w", block[0]))


class PropertiesScope(SettingsScope):
    members: ClassVar[frozenset[str]] = SettingsScope.members | {"doc"}
    workspace: Workspace

    def __init__(self, workspace: Workspace, package: str, reads: Reads) -> None:
        super().__init__(workspace, workspace.vars_for(package), reads)
        self.package = package
        self.docs_read: list[str] = []

    def render_setting(self, key: object, value: object) -> object:
        """dbt leaves the Jinja inside a var unrendered here. That is harmless only in text for people to read."""
        self.renders_vars = key not in ("meta", "description")
        try:
            return self.render_all(value)
        finally:
            self.renders_vars = False

    def doc(self, *names: str) -> str:
        workspace = self.workspace
        docs = workspace.manifest.docs
        for package in names[:-1] or (workspace.project.name, self.package, *workspace.packages):
            if doc := docs.get(f"doc.{package}.{names[-1]}"):
                self.docs_read.append(doc.unique_id)
                return doc.block_contents
        hint = suggest(names[-1], [doc.name for doc in docs.values()])
        raise TemplateError(f"No docs block named '{names[-1]}' was found.{hint}").for_lack_of(names[-1])


class PropertiesFile:
    def __init__(self, file: File, text: str, scope: PropertiesScope, diagnostics: Diagnostics) -> None:
        self.file, self.text, self.scope, self.diagnostics = file, text, scope, diagnostics
        self.package, self.path, self.shown = file.project.name, file.original_path, file.shown
        self.fqn = [self.package, *file.folders]  # how that of each node declared here starts
        self.has_jinja = has_jinja(text)
        self.is_root = file.project is scope.workspace.project
        self.misplaced: list[tuple[Entry, str]] = []  # configs outside `config:`, judged once the nodes are known

    def add_mistake(
        self, error: SqlmillError, is_harmless: bool = False, name: str = "CustomKeyInObjectDeprecation"
    ) -> None:
        """The user cannot mend a package, so there it is only a warning."""
        self.diagnostics.add("mistake" if self.is_root and not is_harmless else "warning", name, error)


class Entry:
    """A mapping in a properties file, which knows where it stands."""

    __slots__ = ("data", "keys", "raw", "source")

    def __init__(self, source: PropertiesFile, keys: Keys, raw: Json, kind: str | None = None) -> None:
        self.source, self.keys, self.raw = source, keys, raw
        self.data: Json = self._rendered_mapping(raw, ()) if source.has_jinja and keys else raw
        if kind is not None and not KEYS[kind].issuperset(raw):
            self._check_keys(kind)
        if kind and not (_PLAIN.issuperset(raw) and type(raw.get("description", "")) is str):
            for message, inner in problems({key: self.data[key] for key in self.data.keys() & KEYS[kind]}, SHAPES):
                raise self.error(message, *inner)

    def _rendered(self, value: object, keys: Keys) -> object:
        if isinstance(value, str) and has_jinja(value):
            try:
                return self.source.scope.render_setting("meta" if "meta" in keys else keys[-1], value)
            except SqlmillError as error:
                raise self.placed(error, *keys) from None
        if isinstance(value, dict):
            return self._rendered_mapping(value, keys)
        if isinstance(value, list):
            return [self._rendered(item, (*keys, index)) for index, item in enumerate(value)]
        return value

    def _rendered_mapping(self, mapping: Json, keys: Keys) -> Json:
        may_wait = not keys or keys == ("config",)
        return {
            key: item if may_wait and key in _RENDERED_LATER else self._rendered(item, (*keys, key))
            for key, item in mapping.items()
        }

    def _check_keys(self, kind: str) -> None:
        for key in [key for key in self.raw if key not in KEYS[kind]]:
            if not kind and _holds_anchor(self.source.text, key):
                continue
            if not kind and key in _OF_ENTRIES:
                problem = f"'{key}' belongs to an entry above it. Indent it as far as that entry's 'name'."
            elif kind in ("models", "seeds", "snapshots") and key in _CONFIGS:
                self.source.misplaced.append((self, key))
                continue
            elif kind == "columns" and key in ("unique", "not_null", "accepted_values", "relationships"):
                problem = f"'{key}' has no effect here. List it under 'data_tests:'."
            elif meant := near_miss(str(key), KEYS[kind]):
                problem = f"Unknown key '{key}'. Did you mean '{meant}'?"
            else:
                continue
            self.source.add_mistake(self.error(problem, key))

    def error(self, message: str, *keys: str | int) -> ProjectError:
        return ProjectError(message, self.source.file.shown, *yaml_position(self.source.text, (*self.keys, *keys)))

    def placed(self, error: SqlmillError, *keys: str | int) -> ProjectError:
        """An error from Jinja, at the key that holds the Jinja."""
        return self.error(error.message, *keys).for_lack_of(error.missing)

    @property
    def name(self) -> str:
        name = self.data.get("name")
        if type(name) is str:
            return name
        if name is None or isinstance(name, bool | dict | list):
            quoting = " YAML reads on, off, yes and no as booleans: put it in quotes." * isinstance(name, bool)
            raise self.error(f"This entry needs a 'name'.{quoting}")
        return str(name)

    def mapping(self, key: str) -> Json:
        value = self.data.get(key) or {}
        if not isinstance(value, dict):
            raise self.error(f"'{key}' must be a mapping.", key)
        return value

    def sequence(self, key: str) -> list[Any]:
        value = self.data.get(key) or []
        if not isinstance(value, list):
            raise self.error(f"'{key}' must be a list: start each entry with a dash.", key)
        return value

    def entries(self, key: str) -> list[Entry]:
        """Those listed under a key. One that is wrong becomes a diagnostic, and is left out."""
        found, source, above = [], self.source, self.keys
        for index, raw in enumerate(self.sequence(key) if key in self.data else ()):
            try:
                if not isinstance(raw, dict):
                    message = f"Each entry of '{key}' must be a mapping, such as `- name: x`. Check the indentation."
                    raise self.error(message, key, index)
                found.append(Entry(source, above + (key, index), raw, key))
            except SqlmillError as error:
                if key == "versions":  # the model's other versions are judged by this one
                    raise
                source.diagnostics.error(error, *(() if key == "columns" else names_in(raw)))
        return found

    def description(self) -> tuple[str, list[str]]:
        """The rendered text, and the docs blocks in it."""
        text = self.data.get("description")
        if not (self.source.has_jinja and isinstance(text, str) and has_jinja(text)):
            return "" if text is None else str(text), []
        scope = self.source.scope
        scope.docs_read = []
        try:
            return scope.render(text), scope.docs_read
        except SqlmillError as error:
            raise self.placed(error, "description") from None

    def config(self, *also_at_top: str) -> tuple[Json, Json]:
        """Its config as rendered and as written, with the keys that may also stand outside `config:`."""
        rendered, raw = self.mapping("config"), self.raw.get("config")
        moved = [key for key in also_at_top if key in self.data and key not in rendered]
        return (
            {**{key: self.data[key] for key in moved}, **rendered},
            {**{key: self.raw[key] for key in moved}, **(raw if isinstance(raw, dict) else {})},
        )

    def tags(self) -> list[str]:
        if "tags" not in self.data and "config" not in self.data:
            return []
        found: list[str] = as_list(self.data.get("tags") or None) + as_list(self.mapping("config").get("tags") or None)
        return list(dict.fromkeys(found))

    def meta(self) -> Json:
        if "meta" not in self.data and "config" not in self.data:
            return {}
        return {**self.mapping("meta"), **(self.mapping("config").get("meta") or {})}


_CONSTRAINT_TYPES = ("check", "not_null", "unique", "primary_key", "foreign_key", "custom")


def constraints(owner: Entry, on_table: bool = False) -> list[Json]:
    found = []
    for entry in owner.entries("constraints"):
        kind = entry.data.get("type")
        if kind not in _CONSTRAINT_TYPES:
            raise entry.error(f"A constraint's type cannot be '{kind}'.{suggest(str(kind), _CONSTRAINT_TYPES)}")
        defaults: Json = {"type": kind, "name": None, "expression": None, "warn_unenforced": True}
        defaults |= {"warn_unsupported": True, "to": None, "to_columns": []} | ({"columns": []} if on_table else {})
        found.append({key: entry.data.get(key, default) for key, default in defaults.items()})
    return found


# Columns share these values, so nothing may change them in place.
_BLANK_COLUMN: Json = {
    **dict.fromkeys(("name", "description", "data_type", "quote", "granularity", "dimension", "entity")),
    "meta": {},
    "constraints": [],
    "config": {"meta": {}, "tags": []},
    "tags": [],
    "doc_blocks": [],
}


def column_info(entry: Entry) -> Json:
    data, column = entry.data, _BLANK_COLUMN.copy()
    column["name"] = entry.name
    column["description"], doc_blocks = entry.description()
    if doc_blocks:
        column["doc_blocks"] = doc_blocks
    if _PLAIN.issuperset(data):
        return column
    if "config" in data and (misplaced := entry.mapping("config").keys() & {"tests", "data_tests"}):
        entry.source.add_mistake(
            entry.error("Move the tests out of 'config', to the level of 'name'.", "config", *misplaced)
        )
    meta, tags = entry.meta(), entry.tags()
    column |= {"meta": meta, "tags": tags, "config": {"meta": meta, "tags": tags}, "constraints": constraints(entry)}
    column |= {key: data.get(key) for key in ("data_type", "quote", "granularity")}
    return {key: value for key, value in data.items() if key not in KEYS["columns"]} | column
