"""The order of the nodes in Jinja's `graph`. A macro that loops over them makes it that of its columns or unions."""

from __future__ import annotations

import os
from functools import cache

from sqlmill.files import KeyPath
from sqlmill.graph.nodes import Built, GenericTest, Hook, Model, Node
from sqlmill.workspace.workspace import Workspace

# In each package, these come in this order. What properties files declare follows those of all packages.
_KINDS = ("model", "snapshot", "analysis", "test", "seed", "operation", "function")
_SECTIONS = ("models", "seeds", "snapshots")


def _in_file(keys: KeyPath, kind: str) -> tuple[object, ...]:
    """A model's tests follow those of its columns, and a source's come before them."""
    section = _SECTIONS.index(keys[0]) if keys and keys[0] in _SECTIONS else len(_SECTIONS)
    is_source = keys[:1] == ("sources",)
    return section, kind == "test", [key if isinstance(key, int) else (key == "columns") == is_source for key in keys]


def in_dbts_order(workspace: Workspace) -> list[Node]:
    """That of a full parse, in which dbt takes a folder's files in the order that the file system lists them."""
    packages, manifest = workspace.packages, workspace.manifest
    ranks = {name: rank for rank, name in enumerate(packages)}

    @cache
    def listing(folder: str) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(os.listdir(folder) if os.path.isdir(folder) else ())}

    def place(package: str, path: str, folders: list[str]) -> list[tuple[bool, int]]:
        """A folder's files come before its subfolders."""
        tops = (rank for rank, folder in enumerate(folders) if path.startswith(f"{folder}/"))
        found, parts = [(False, next(tops, len(folders)))], path.split("/")
        folder = manifest.listed_in.get(package) or str(packages[package].root)
        for depth, part in enumerate(parts, 1):
            found.append((depth < len(parts), listing(folder).get(part, len(listing(folder)))))
            folder = os.path.join(folder, part)
        return found

    def key(node: Node) -> tuple[object, ...]:
        if (project := packages.get(package := node.package_name)) is None:  # a model of another project
            return (3,)
        path, kind = node.original_file_path, node.resource_type
        if isinstance(node, Model) and node.version is not None and node.patch_path:  # its entry gives it its id
            package, _, path = node.patch_path.partition("://")
        if isinstance(node, Hook) or (isinstance(node, Built) and not path.endswith((".yml", ".yaml"))):
            folders = [] if isinstance(node, Hook) else project.paths(f"{kind}-paths")
            return 0, ranks[package], _KINDS.index(kind), not path.endswith(".py"), place(package, path, folders)
        is_last = isinstance(node, GenericTest) and (node.file_key_name or "").startswith("sources.")
        file = path.endswith(".yaml"), place(package, path, project.resource_paths)
        declared = manifest.declarations.get(f"{node.unique_id}.entry") or manifest.declarations.get(node.unique_id)
        return 1 + is_last, ranks[package], file, _in_file(declared.keys if declared else (), kind)

    return sorted(manifest.listed().values(), key=key)
