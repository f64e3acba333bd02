"""The models of the other projects that dependencies.yml lists, which `ref('project', 'model')` can name."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from sqlmill.artifacts.reading import read_artifact
from sqlmill.context.settings_scope import Reads, SettingsScope
from sqlmill.errors import ProjectError, SqlmillError, suggest
from sqlmill.files import load_yaml, yaml_line
from sqlmill.graph.nodes import Json, Model, UpstreamModel, as_dict
from sqlmill.parse import loading
from sqlmill.parse.parser import Parser
from sqlmill.project.project import PROJECT_FILE
from sqlmill.secrets import MASK
from sqlmill.workspace.invocation import Settings

FILE = "dependencies.yml"
_KEYS = ("name", "path", "target")


def load_upstream(settings: Settings, reads: Reads) -> dict[str, list[UpstreamModel]]:
    """Each project's models, whatever their access, by the project's name."""
    text = settings.project.read_if_present(FILE) or ""
    document = load_yaml(text, FILE) if "projects" in text else None
    entries = document.get("projects") or [] if isinstance(document, dict) else []
    scope = SettingsScope(settings, settings.options.vars, reads)
    found = {}
    for index, written in enumerate(entries if isinstance(entries, list) else [None]):
        try:
            entry = _checked(scope.render_all(written))
            found[entry["name"]] = _models(settings, entry)
        except SqlmillError as error:
            raise error.at(FILE, yaml_line(text, ["projects", index])) from None
    return found


def _checked(entry: object) -> dict[str, str]:
    if not isinstance(entry, dict) or not entry.get("name"):
        raise ProjectError("`projects` is a list, and each of its entries needs a `name`.")
    for key in entry.keys() - set(_KEYS):
        if hint := suggest(str(key), _KEYS):
            raise ProjectError(f"An entry of `projects` has no key '{key}'.{hint}")
    return {key: str(entry[key]) for key in _KEYS if entry.get(key)}


def _models(settings: Settings, entry: dict[str, str]) -> list[UpstreamModel]:
    name = entry["name"]
    path = settings.project.root / Path(entry.get("path", f"../{name}")).expanduser()
    if (path / PROJECT_FILE).is_file():
        manifest = _parsed(settings, path, entry)
    elif (read := read_artifact(path / "manifest.json" if path.is_dir() else path)) is not None:
        manifest = read
    elif "path" in entry:
        raise ProjectError(f"There is no project or manifest at {entry['path']}.")
    else:
        return []  # an error only if something refers to it, as dbt ignores the entry
    metadata = manifest.get("metadata") or {}
    if metadata.get("project_name", name) != name:
        raise ProjectError(f"That project is named '{metadata['project_name']}', not '{name}'.")
    quoting = {key: value for key, value in (metadata.get("quoting") or {}).items() if key != "column"}
    nodes = (manifest.get("nodes") or {}).values()
    return [
        _model(node, quoting | (node["config"].get("quoting") or {}))
        for node in nodes
        if node["resource_type"] == "model" and node["package_name"] == name and node.get("relation_name")
    ]


def _parsed(settings: Settings, folder: Path, entry: dict[str, str]) -> Json:
    """As much of a manifest as `_models` reads. It is parsed with its own profile and vars, and nothing is written."""
    given = settings.options
    options = type(given)(
        project_dir=folder,
        profiles_dir=None if (folder / "profiles.yml").is_file() else given.profiles_dir,
        partial_parse=given.partial_parse,
    )
    invocation = dataclasses.replace(settings.invocation, reporter=settings.reporter.without_listeners())
    # A project is read as it is in the target of this one's name, if it has that target.
    for target in [entry["target"]] if "target" in entry else [settings.target_fields["name"], None]:
        try:
            other = loading.open_project(dataclasses.replace(invocation, options=replace(options, target=target)))
            engine = loading.load_engine(other)
            break
        except SqlmillError as error:
            if target is None or "target" in entry:
                raise ProjectError(f"The project '{entry['name']}' cannot be read: {error}") from None
    try:
        other = loading.with_rendered_project(loading.with_target(other, engine))
        # Its own refs to other projects stay unresolved, so projects may depend on each other.
        parser = Parser(other, engine, loading.load_packages(other))
        workspace = parser.parse()
    except SqlmillError as error:
        raise ProjectError(f"The project '{entry['name']}' cannot be read: {error}") from None
    parser.save_cache()
    models = {key: as_dict(node) for key, node in workspace.manifest.nodes.items() if isinstance(node, Model)}
    return {"metadata": {"project_name": other.project.name, "quoting": workspace.quoting._asdict()}, "nodes": models}


def _model(node: Json, quoting: Json) -> UpstreamModel:
    if node.get("access") == "public" and MASK in node["relation_name"]:
        raise ProjectError(f"The manifest does not say where {node['name']} is, as a secret is part of its name.")
    copied = ("name", "package_name", "unique_id", "fqn", "database", "schema", "relation_name")
    optional = ("description", "columns", "access", "version", "latest_version", "deprecation_date")
    return UpstreamModel(
        **{key: node[key] for key in copied},
        **{key: node[key] for key in optional if node.get(key) is not None},
        path="",
        original_file_path="",
        source_name=node["package_name"],
        identifier=node["alias"],
        quoting=quoting,
        config={"enabled": True, "event_time": node["config"].get("event_time")},
    )
