"""Parsing one SQL file again, as an editor needs after each key.

The rest of the project is taken as it was. Where the edit may bear on that, the result says so, and stands only until
the whole project has been parsed again.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from sqlmill.context.settings_scope import Reads
from sqlmill.files import FileSource
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Code
from sqlmill.parse.cache import CacheFile
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.discovery import File
from sqlmill.parse.file_nodes import FileNodes
from sqlmill.parse.ignored import stop_damaged_nodes
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.linking import link_node
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.parser import Parser
from sqlmill.workspace.diagnostics import Diagnostic
from sqlmill.workspace.workspace import Workspace

_KINDS = ("model", "snapshot", "analysis", "test")
_NO_CACHE = None, b""


class Reparsed(NamedTuple):
    workspace: Workspace  # a node that no longer parses is there as it last was
    nodes: list[Code]
    is_final: bool  # parsing the whole project would give the same


class OneFileParser:
    def __init__(self, parser: Parser) -> None:
        """`parser` has parsed the project, and has kept its patches."""
        self._patches, self._diagnostics = parser.patches, parser.diagnostics
        found = [(kind, file) for files in parser.files.values() for kind, file in files.of_nodes]
        uses = Counter(file.shown for _, file in found)
        self._files = {file.shown: (kind, file) for kind, file in found if kind in _KINDS and uses[file.shown] == 1}

    def takes(self, path: str) -> bool:
        return path in self._files

    def parse(self, workspace: Workspace, path: str, files: FileSource) -> Reparsed:
        kind, file = self._files[path]
        workspace, old = workspace.with_files(files), workspace.manifest
        nodes, parsed = self._parse(workspace, kind, file.within(workspace.packages))
        own_ids = {f"{kind}.{file.project.name}.{file.name}", *(node.unique_id for node in nodes)}

        def is_own(each: Diagnostic) -> bool:
            return each.path == path or (each.node in own_ids and (each.severity == "error" or not each.path))

        found = list(filter(is_own, self._diagnostics.found))
        is_final = kind != "snapshot" and len(nodes) == 1 and found == list(filter(is_own, workspace.diagnostics))
        if is_final := is_final and _differs_only_in_text(nodes[0], old, parsed):
            kept = {name: getattr(nodes[0], name) for name in ("raw_code", "checksum", "refs", "sources", "depends_on")}
            before = old.nodes[nodes[0].unique_id]
            assert isinstance(before, Code)
            nodes = [replace(before, **kept)]
        diagnostics = (*(each for each in workspace.diagnostics if not is_own(each)), *found)
        manifest = _with_nodes(old, nodes, parsed)
        return Reparsed(dataclasses.replace(workspace, manifest=manifest, diagnostics=diagnostics), nodes, is_final)

    def _parse(self, workspace: Workspace, kind: str, file: File) -> tuple[list[Code], Manifest]:
        """The file's enabled nodes, linked, and a manifest that holds what parsing noted about them."""
        old, diagnostics = workspace.manifest, self._emptied_diagnostics()
        manifest = replace(old, nodes=dict(old.nodes), orphans={}, first_lines={}, config_calls={}, relation_configs={})
        workspace = dataclasses.replace(workspace, manifest=manifest)
        parsing = ParseContext(workspace, CacheFile(*_NO_CACHE), Reads(), diagnostics)
        parsed = FileNodes(parsing, self._patches).parse_file(kind, file)
        diagnostics.found += parsed.diagnostics
        inputs, nodes = Inputs(workspace, CacheFile(*_NO_CACHE), Reads()), []
        for node in parsed.nodes:
            has_twin = old.nodes.get(node.unique_id, node).original_file_path != node.original_file_path
            if isinstance(node, Code) and node.config["enabled"] and not has_twin:
                manifest.nodes[node.unique_id] = node
                link_node(parsing, node)
                node.depends_on.macros = list(dict.fromkeys([*node.depends_on.macros, *inputs.mentioned_by(node)[0]]))
                nodes.append(node)
        stop_damaged_nodes(parsing)
        enabled = [node for node in nodes if node.unique_id in manifest.nodes]
        manifest.nodes.clear()  # `parsing` is in a cycle, and would keep every node from being freed
        return enabled, manifest

    def _emptied_diagnostics(self) -> Diagnostics:
        """The patches report to these, which also know what earlier errors left out of the project."""
        self._diagnostics.found, self._diagnostics.ignored = [], []
        return self._diagnostics


def _differs_only_in_text(node: Code, old: Manifest, parsed: Manifest) -> bool:
    key = node.unique_id
    before = old.nodes.get(key)
    return (
        isinstance(before, Code)
        and (node.parents, node.relation_name) == (before.parents, before.relation_name)
        and bool(node.raw_code) == bool(before.raw_code)
        and repr(parsed.config_calls.get(key)) == repr(old.config_calls.get(key))
        and key not in old.relation_configs.keys() | parsed.relation_configs.keys()
    )


def _with_nodes(old: Manifest, nodes: list[Code], parsed: Manifest) -> Manifest:
    """Unlike `Manifest.with_nodes`, it takes new nodes too, and its cost does not grow with the project."""
    ids, by_name = {node.unique_id for node in nodes}, {}
    added = Manifest(old.project_name)
    for node in nodes:
        added.add(node)
    for name, same in added.by_name.items():
        by_name[name] = [*(other for other in old.by_name.get(name, ()) if other.unique_id not in ids), *same]
    return replace(
        old,
        nodes=old.nodes | added.nodes,
        by_name=old.by_name | by_name,
        first_lines=old.first_lines | {key: parsed.first_lines.get(key, 1) for key in ids},
        config_calls=old.config_calls | parsed.config_calls,
    )
