"""What each selector method, such as `tag:` or `path:`, matches."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path, PurePath

from sqlmill.errors import UsageError, suggest
from sqlmill.files import as_list
from sqlmill.graph.criteria import one_of
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, GenericTest, Metric, Model, Node, Source, UnitTest, search_name
from sqlmill.graph.state import Comparison, PreviousState, fresher_sources, with_result

_has_wildcard = re.compile(r"[*?\[\]]").search

_SCANS_BEFORE_INDEX = 10  # an index of every path costs as much as this many scans


def _fqn_keys(node: Node) -> Iterator[str]:
    """A node's name, and every dotted path that leads towards it, with or without its package."""
    if node.resource_type == "source":
        return
    if isinstance(node, Model) and node.version is not None:
        name, version = node.fqn[-2:]
        yield from (name, f"{name}_{version}", f"{name}.{version}", f"{node.package_name}.{name}.{version}")
    else:
        yield node.fqn[-1]
    for parts in (node.fqn, node.fqn[1:]):
        yield from accumulate(".".join(parts).split("."), "{}.{}".format)


def _path_keys(node: Node) -> Iterator[str]:
    """A node's file, the folders around it, and the file that holds its properties."""
    yield from accumulate(node.original_file_path.replace(os.sep, "/").split("/"), "{}/{}".format)
    if patch_path := getattr(node, "patch_path", None):
        yield patch_path.partition("://")[2].replace(os.sep, "/")


def _file_keys(node: Node) -> Iterable[str]:
    name = os.path.basename(node.original_file_path)
    return name, os.path.splitext(name)[0]


def _source_keys(node: Node) -> Iterable[str]:
    if not isinstance(node, Source) or node.resource_type != "source":
        return ()
    return node.source_name, search_name(node), f"{node.package_name}.{search_name(node)}"


def _name_keys(resource_type: str, node: Node) -> Iterable[str]:
    return (node.name, f"{node.package_name}.{node.name}") if node.resource_type == resource_type else ()


def _test_type_keys(node: Node) -> Iterable[str]:
    if isinstance(node, GenericTest):
        return "data", "generic", "schema"
    return {"test": ("data", "singular"), "unit_test": ("unit",)}.get(node.resource_type, ())


def _test_name_keys(node: Node) -> Iterable[str]:
    if isinstance(node, GenericTest):
        return [node.test_metadata["name"]]
    return [node.name] if isinstance(node, UnitTest) else []


def _group_keys(node: Node) -> Iterable[str]:
    group = node.config.get("group")
    return [group] if group and isinstance(node, Built | Metric) else []


def _version_keys(node: Node) -> Iterable[str]:
    if not isinstance(node, Model):
        return []
    if node.version is None or node.latest_version is None:
        return ["none"]
    if str(node.version) == str(node.latest_version):
        return ["latest"]
    try:
        is_older = float(node.version) < float(node.latest_version)
    except ValueError:
        is_older = str(node.version) < str(node.latest_version)
    return ["old" if is_older else "prerelease"]


def _config_keys(path: list[str], node: Node) -> Iterator[str]:
    value: object = node.config if isinstance(node, Built | Source) else None
    for key in path:
        value = value.get(key, value.get(key.replace("_", "-"))) if isinstance(value, dict) else None
    for item in as_list(value):
        if isinstance(item, bool):
            yield from (str(item), str(item).lower(), str(item).upper())
        elif isinstance(item, str | int | float):
            yield str(item).lower() if path == ["severity"] else str(item)


_BY_NAME = ("exposure", "metric", "semantic_model", "saved_query", "unit_test")

# The values under which each method finds a node.
_KEYS: dict[str, Callable[[Node], Iterable[str]]] = {
    "fqn": _fqn_keys,
    "path": _path_keys,
    "file": _file_keys,
    "source": _source_keys,
    "package": lambda node: [node.package_name],
    "tag": lambda node: getattr(node, "tags", None) or (node.all_tags if isinstance(node, UnitTest) else []),
    "group": _group_keys,
    "access": lambda node: [node.access] if isinstance(node, Model) else [],
    "version": _version_keys,
    "resource_type": lambda node: [node.resource_type],
    "test_type": _test_type_keys,
    "test_name": _test_name_keys,
    **{resource_type: partial(_name_keys, resource_type) for resource_type in _BY_NAME},
}
_CHOICES = {
    "access": ("public", "protected", "private"),
    "version": ("latest", "prerelease", "old", "none"),
    "test_type": ("data", "generic", "singular", "unit", "schema"),
    "source_status": ("fresher",),
    "resource_type": (
        *("model", "seed", "snapshot", "test", "source", "analysis", "function", "operation"),
        *("macro", "doc", "group", *_BY_NAME),
    ),
}
_METHODS = (*_KEYS, "config", "state", "result", "source_status", "selector")

# These name something, so matching nothing is a mistake. The rest filter, and may well come out empty.
_NAMING = frozenset({"fqn", "path", "file", "source", "package", "group", *_BY_NAME})


class Matcher:
    """Finds nodes by method and value. Each method is indexed once, however many values are asked for."""

    def __init__(
        self, nodes: Iterable[Node], manifest: Manifest, project_dir: Path, previous: Callable[[], PreviousState]
    ) -> None:
        self._nodes = list(nodes)
        self._manifest, self._project_dir, self._load_previous = manifest, project_dir, previous
        self._indexes: dict[str, dict[str, set[str]]] = {}
        self._scans = 0

    def match(self, method: str, value: str) -> set[str]:
        if method.partition(".")[0] == "config":
            if method == "config":
                raise UsageError(f"'config:{value}' names no config. Write it like 'config.materialized:view'.")
            return self._look_up(method, [value.lower() if method == "config.severity" else value])
        one_of(_METHODS, method, "selector method")
        if method in _CHOICES:
            one_of(_CHOICES[method], value, method.replace("_", " "))
        match method:
            case "state":
                return self._comparison.select(value)
            case "result":
                return with_result(self._previous, value) & self._manifest.nodes.keys()
            case "source_status":
                return fresher_sources(self._previous) & self._manifest.nodes.keys()
            case "path":
                return self._look_up(method, self._paths(value))
            case "package" if value == "this":
                return self._look_up(method, [self._manifest.project_name])
        if not _has_wildcard(value):
            return self._match_fqn(value) if method == "fqn" else self._look_up(method, [value])
        if method == "fqn":
            return self._match_fqn_pattern(value)
        keys = fnmatch.filter(self._index(method), value)
        if method == "source" or method in _BY_NAME:  # here a wildcard stays within its own part
            keys = [key for key in keys if key.count(".") == value.count(".")]
        return self._look_up(method, keys)

    def refuse_unmatched_name(self, method: str, value: str) -> None:
        """Given a value that matched nothing, raise if it was meant to name something."""
        manifest = self._manifest
        if method not in _NAMING or set(value) == {"*"}:
            return
        if method == "group" and any(group.name == value for group in manifest.groups.values()):
            return
        if method == "package" and any(macro.package_name == value for macro in manifest.macros.values()):
            return
        shown = value if method in ("fqn", "path", "file") else f"{method}:{value}"
        disabled = (node for nodes in manifest.disabled.values() for node in nodes)
        if found := Matcher(disabled, manifest, self._project_dir, self._load_previous).match(method, value):
            path = manifest.disabled[min(found)][0].original_file_path
            raise UsageError(f"'{shown}' matches only disabled nodes, such as the one in {path}.")
        raise UsageError(f"'{shown}' matches no node.{self._hint(method, value)}")

    def _hint(self, method: str, value: str) -> str:
        if method == "fqn":
            for other in ("source", "tag", "path", "file", "group"):
                if value in self._index(other):
                    return f" Did you mean '{other}:{value}'?"
            if value in self._manifest.selectors:
                return f" Did you mean 'selector:{value}'?"
        if method == "path" and (self._project_dir / value).exists():
            return " The path exists, but defines none."
        return suggest(value, (key for key in self._index(method) if key != value))

    @cached_property
    def _previous(self) -> PreviousState:
        return self._load_previous()

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self._manifest, self._previous)

    def _index(self, method: str) -> dict[str, set[str]]:
        if method not in self._indexes:
            keys_of = _KEYS.get(method) or partial(_config_keys, method.split(".")[1:])
            index = self._indexes[method] = {}
            for node in self._nodes:
                for key in keys_of(node):
                    index.setdefault(key, set()).add(node.unique_id)
        return self._indexes[method]

    def _look_up(self, method: str, keys: Iterable[str]) -> set[str]:
        index = self._index(method)
        return set().union(*(index.get(key, ()) for key in keys))

    def _match_fqn(self, value: str) -> set[str]:
        self._scans += 1
        if self._scans > _SCANS_BEFORE_INDEX:
            return self._look_up("fqn", [value])
        last_part = value.rpartition(".")[2]
        name = last_part.rpartition("_v")[0] or last_part  # a quick test, before a node's keys are made
        return {node.unique_id for node in self._nodes if name in ".".join(node.fqn) and value in _fqn_keys(node)}

    def _match_fqn_pattern(self, pattern: str) -> set[str]:
        """A pattern must cover a name or a whole dotted path, with or without its package."""
        matches = re.compile(fnmatch.translate(pattern)).match
        return {
            node.unique_id
            for node in self._nodes
            if not isinstance(node, Source)
            and (matches(".".join(node.fqn)) or matches(".".join(node.fqn[1:])) or matches(node.name))
        }

    def _paths(self, value: str) -> list[str]:
        """The files and folders of the root project that a path or a glob names."""
        root = self._project_dir
        relative = PurePath(os.path.relpath(value, root) if os.path.isabs(value) else os.path.normpath(value))
        if not relative.parts:
            return list(self._index("path"))
        if (root / relative).exists() or relative.as_posix() in self._index("path"):  # it may not be saved yet
            return [relative.as_posix()]
        try:
            return [path.relative_to(root).as_posix() for path in root.glob(str(relative))]
        except ValueError as error:
            raise UsageError(f"'{value}' is not a valid path pattern: {error}") from None
