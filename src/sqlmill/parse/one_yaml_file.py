"""The mistakes in one YAML file that is being edited, found by the steps of a whole parse but without one.

The rest of the project is taken as it was. So what takes two files, such as a model that both describe, is not found.
"""

from __future__ import annotations

import dataclasses
from copy import copy

from msgspec.structs import replace

from sqlmill.context.settings_scope import Reads
from sqlmill.files import FileSource, load_yaml
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Code, Exposure, Node
from sqlmill.parse.cache import CacheFile
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.discovery import File
from sqlmill.parse.file_nodes import FileNodes
from sqlmill.parse.ignored import stop_damaged_nodes
from sqlmill.parse.linking import link_node
from sqlmill.parse.loading import with_rendered_project
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.parser import Parser
from sqlmill.parse.project_slips import check_trees
from sqlmill.parse.properties_files import PropertiesFiles
from sqlmill.project.project import PROJECT_FILE, Project
from sqlmill.workspace.workspace import Workspace


class OneYamlFileParser:
    def __init__(self, parser: Parser) -> None:
        """`parser` has parsed the project."""
        self._files, self._renders = parser.files, parser.renders.in_memory()
        self._failed, self._failed_macros = parser.diagnostics.failed, parser.diagnostics.failed_macros
        self._properties = {file.shown: file for files in parser.files.values() for file in files.properties}

    def parse(self, workspace: Workspace, path: str, files: FileSource) -> Workspace:
        """A copy that is good only for explaining its diagnostics, which are those in the file."""
        workspace, diagnostics = workspace.with_files(files), Diagnostics()
        diagnostics.failed, diagnostics.failed_macros = set(self._failed), self._failed_macros
        with diagnostics.catching(path=path):
            if file := self._properties.get(path):
                workspace = self._parse_properties(workspace, file.within(workspace.packages), diagnostics)
            elif path == PROJECT_FILE:
                self._check_settings(workspace, diagnostics)
            else:
                load_yaml(files.read_text(workspace.project.root / path, path), path)
        return dataclasses.replace(workspace, diagnostics=tuple(d for d in diagnostics.found if d.path == path))

    def _check_settings(self, workspace: Workspace, diagnostics: Diagnostics) -> None:
        edited = Project.read(workspace.project.root, workspace.project.files)
        project = with_rendered_project(dataclasses.replace(workspace, project=edited)).project
        workspace = dataclasses.replace(
            workspace, project=project, packages=workspace.packages | {project.name: project}
        )
        check_trees(ParseContext(workspace, self._renders, Reads(), diagnostics))

    def _parse_properties(self, workspace: Workspace, file: File, diagnostics: Diagnostics) -> Workspace:
        manifest = _copied(workspace.manifest)
        workspace = dataclasses.replace(workspace, manifest=manifest)
        parsing = ParseContext(workspace, self._renders, Reads(), diagnostics)
        properties = PropertiesFiles(parsing, self._files, CacheFile(None, b""))
        properties.read(file.project.name, [(file, file.read())])
        nodes = FileNodes(parsing, patches := properties.patches())
        names, has_snapshots = {name for _, name in patches}, any(section == "snapshots" for section, _ in patches)
        described = [
            (kind, each.within(workspace.packages))
            for files in self._files.values()
            for kind, each in files.of_nodes
            if each.name in names or (kind == "snapshot" and has_snapshots)  # a block need not have its file's name
        ]
        _remove_nodes(manifest, [file, *(each for _, each in described)])
        others = set(manifest.nodes)
        nodes.add_files(described)
        properties.add_nodes(nodes)
        for node in [node for key, node in manifest.nodes.items() if key not in others]:
            if isinstance(node, Code | Exposure):
                link_node(parsing, node)
        stop_damaged_nodes(parsing)
        return workspace


def _copied(manifest: Manifest) -> Manifest:
    """One that parsing may add to. It writes a macro's description onto the macro."""
    parts = {name: copy(getattr(manifest, name)) for name in Manifest.__struct_fields__}
    macros = {key: copy(each) for key, each in manifest.macros.items()}
    return replace(Manifest(**parts), disabled={}, declarations={}, config_calls={}, macros=macros)


def _remove_nodes(manifest: Manifest, files: list[File]) -> None:
    places = {(file.project.name, file.original_path) for file in files}

    def stays(node: Node) -> bool:
        return (node.package_name, node.original_file_path) not in places

    manifest.nodes = {key: node for key, node in manifest.nodes.items() if stays(node)}
    by_name = ((name, list(filter(stays, same))) for name, same in manifest.by_name.items())
    manifest.by_name = {name: same for name, same in by_name if same}
