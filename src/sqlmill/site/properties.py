"""Descriptions and settings, with only the words that the project's files hold.

YAML and `config()` are rendered before they reach the manifest, so any of their values may be a var's or the
environment's.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, partial

from sqlmill.files import load_yaml, read_text
from sqlmill.graph.manifest import NODE_SECTIONS
from sqlmill.graph.nodes import Json
from sqlmill.jinja.environment import has_jinja
from sqlmill.project.project import Project
from sqlmill.site.compiled import WORD, code_of, reads_from_outside, templates_behind, words
from sqlmill.site.source_code import HIDDEN, SETTINGS

SITE_SECTIONS = (*NODE_SECTIONS, "macros")
# These go in as they are: names, places in the graph, words of a fixed set, and code, which is seen to later.
_NAMES = (
    *("unique_id", "resource_type", "name", "package_name", "original_file_path", "fqn", "source_name", "version"),
    *("latest_version", "alias", "relation_name", "depends_on", "attached_node", "column_name", "test_metadata"),
    *("patch_path", "group", "access", "docs", "type", "maturity", "language", "deprecation_date"),
    *("raw_code", "macro_sql", "compiled_code", "extra_ctes"),
)
_TEXTS = ("description", "source_description", "label", "tags", "meta", "owner", "url", "loader", "loaded_at_field")
_CONFIG_NAMES = ("materialized", "group", "docs", "severity", "contract", "enabled")
_COLUMN_NAMES = ("name", "data_type", "constraints", "type")
_DEFINITIONS = ("type_params", "filter", "query_params", "defaults", "primary_entity")
_ELEMENTS = {"entities": "entity", "dimensions": "dimension", "measures": "measure"}
# The keys, at any depth in those, that hold names and words of a fixed set.
_DEFINITION_NAMES = frozenset({
    *("name", "alias", "type", "agg", "metrics", "semantic_model", "entity", "primary_entity", "agg_time_dimension"),
    *("granularity", "time_granularity", "grain_to_date", "offset_to_grain", "period_agg", "calculation"),
    *("window_choice", "window_groupings"),
})  # fmt: skip


def public_manifest(manifest: Json, projects: Mapping[str, Project]) -> Json:
    """All of a manifest that the site is made from. `projects` are by name."""

    @cache
    def text_of(package: str, path: str | None) -> str:
        project = projects[package]
        return project.text if path is None else read_text(project.root / path, path)

    @cache
    def held_by(package: str, path: str | None) -> tuple[set[str], bool]:
        """A YAML file's words, and whether its Jinja may give others. With no path, the project file's."""
        if path is None:
            texts = list(_texts({key: value for key, value in projects[package].raw.items() if key != "vars"}))
        else:
            texts = list(_texts(load_yaml(text_of(package, path), path)))
        return words(" ".join(texts)), any(has_jinja(text) and reads_from_outside(text) for text in texts)

    is_open, words_of = cache(lambda text: has_jinja(text) and reads_from_outside(text)), cache(words)

    def public_doc(doc: Json) -> Json:
        text = text_of(doc["package_name"], doc["original_file_path"]) if doc["package_name"] in projects else ""
        return doc | {"block_contents": _kept(doc["block_contents"], [words_of(text)] if is_open(text) else None)}

    docs = {key: public_doc(doc) for key, doc in manifest["docs"].items()}
    documented = words(" ".join(doc["block_contents"] for doc in docs.values()))
    are_docs_whole = docs == manifest["docs"]

    def public(node: Json) -> Json:
        package, path = node["package_name"], node["original_file_path"]
        files: list[tuple[str, str | None]] = [(name, None) for name in (package, manifest["metadata"]["project_name"])]
        files += [(package, path)] if path.endswith((".yml", ".yaml")) else []
        files += [tuple(node["patch_path"].split("://", 1))] if node.get("patch_path") else []
        files = [file for file in files if file[0] in projects]
        code = [code_of(each) for each in templates_behind(node, manifest)]
        has_open_file = any(is_open(text_of(*file)) and held_by(*file)[1] for file in files)
        if are_docs_whole and not has_open_file and not any(map(is_open, code)):
            return _public_node(node, None)
        return _public_node(node, [documented, words(" ".join(code)), *(held_by(*file)[0] for file in files)])

    sections = {section: {key: public(node) for key, node in manifest[section].items()} for section in SITE_SECTIONS}
    return {"metadata": manifest["metadata"], "docs": docs, **sections}


def _kept(value: object, written: list[set[str]] | None) -> object:
    """The value with only the `written` words. None stands for all."""
    if written is None or isinstance(value, bool | None):
        return value
    if isinstance(value, dict):
        return {_kept(key, written): _kept(item, written) for key, item in value.items()}
    if isinstance(value, list):
        return [_kept(item, written) for item in value]
    kept = WORD.sub(lambda word: word[0] if any(word[0].lower() in held for held in written) else HIDDEN, str(value))
    return value if kept == str(value) else kept


def _definition(value: object, key: str, written: list[set[str]] | None) -> object:
    if isinstance(value, dict):
        return {inner: _definition(item, inner, written) for inner, item in value.items() if inner != "config"}
    if isinstance(value, list):
        return [_definition(item, key, written) for item in value]
    return value if key in _DEFINITION_NAMES else _kept(value, written)


def _public_node(node: Json, written: list[set[str]] | None) -> Json:
    keep = partial(_kept, written=written)

    def picked(holder: Json, names: tuple[str, ...], texts: tuple[str, ...]) -> Json:
        return {key: holder[key] for key in names if key in holder} | {
            key: keep(holder[key]) for key in texts if key in holder
        }

    public = picked(node, _NAMES, _TEXTS)
    public["config"] = picked(node.get("config") or {}, _CONFIG_NAMES, (*SETTINGS, "meta"))
    public["columns"] = {key: picked(c, _COLUMN_NAMES, _TEXTS) for key, c in (node.get("columns") or {}).items()}
    public |= {key: _definition(node[key], key, written) for key in (*_DEFINITIONS, *_ELEMENTS) if key in node}
    for section, kind in _ELEMENTS.items():
        for each in public.get(section, ()):
            column = {"name": each["name"], "description": each["description"]}
            public["columns"][each["name"]] = column | {"data_type": f"{each.get('type') or each['agg']} {kind}"}
    public["arguments"] = [picked(argument, _COLUMN_NAMES, _TEXTS) for argument in node.get("arguments") or ()]
    public["owner"] = picked(node.get("owner") or {}, (), ("name", "email"))
    public["freshness"] = {
        key: limit
        for key, limit in (node.get("freshness") or {}).items()
        if isinstance(limit, dict) and keep(limit.get("count")) == limit.get("count")
    }
    if public.get("url") != node.get("url"):
        del public["url"]
    if (
        (place := node.get("relation_name"))
        and "identifier" in node
        and not place.rstrip('"`').endswith(node["identifier"])
    ):
        public["relation_name"] = keep(place)  # a source that is a file or a query
    if node.get("test_metadata"):
        public["unrendered_config"] = {"where": node["unrendered_config"].get("where")}
    return public


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    else:
        yield str(value)
