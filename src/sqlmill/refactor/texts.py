"""A project's files as text, and the places of words and nodes in them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

import yaml

from sqlmill.graph.nodes import Built, Code, Node
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.values import Obstacle, Place
from sqlmill.workspace.macros import UserMacro
from sqlmill.workspace.workspace import Workspace


def word_pattern(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.IGNORECASE)


class Texts:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._manifest, project = workspace, workspace.manifest, workspace.project
        self.read = cache(lambda path: project.files.read_text(project.root / path, path))
        self.yaml = cache(lambda path: yaml_nodes.compose(self.read(path)))

    def is_own(self, path: str) -> bool:
        """Whether the file is the root project's, and no package's."""
        roots = (package.shown_root for package in self._workspace.packages.values())
        return not any(root and path.startswith(root) for root in roots)

    def text_at(self, place: Place) -> str:
        return self.read(place.path)[place.start : place.end]

    def words(self, within: Place, word: str) -> list[Place]:
        found = word_pattern(word).finditer(self.read(within.path), within.start, within.end)
        return [Place(within.path, *each.span()) for each in found]

    def whole(self, path: str) -> Place:
        return Place(path, 0, len(self.read(path)))

    def code(self, node: Code) -> Place | None:
        """Where a node's `raw_code` stands. A node that YAML declares has none in any file."""
        if node.unique_id in self._manifest.declarations:
            return None
        path = self._workspace.shown_path(node)
        text, above = self.read(path), self._manifest.first_lines.get(node.unique_id, 1) - 1
        start = text.find(node.raw_code, sum(len(line) + 1 for line in text.split("\n", above)[:above]))
        return Place(path, start, start + len(node.raw_code)) if start >= 0 else None

    def macro(self, macro: UserMacro) -> Place:
        block = macro.block.text.strip()
        start = self.read(macro.shown_path).find(block)
        return Place(macro.shown_path, start, start + len(block))

    def declaration(self, node: Node, part: str = "") -> tuple[str, list[yaml.Node]] | None:
        """The file that declares a node or one of its parts, and the YAML from the file's top down to it."""
        found = self._manifest.declarations.get(f"{node.unique_id}.{part}" if part else node.unique_id)
        if found is None:
            return None
        return found.path, yaml_nodes.down_to(self.yaml(found.path), found.keys)

    def entries(self, node: Node) -> Iterator[tuple[str, yaml.Node]]:
        """The entry that describes a node in a properties file, and then that of its version."""
        if isinstance(node, Built) and node.patch_path:
            package, _, inner = node.patch_path.partition("://")
            path = self._workspace.packages[package].shown(inner)
            for entry in yaml_nodes.items(self.yaml(path), f"{node.resource_type}s"):
                if yaml_nodes.text_of(entry, "name") == node.name:
                    yield path, entry
                    versions, own = yaml_nodes.items(entry, "versions"), str(getattr(node, "version", None))
                    yield from ((path, each) for each in versions if yaml_nodes.text_of(each, "v") == own)
        elif declared := self.declaration(node):
            yield declared[0], declared[1][-1]

    def in_scalar(self, path: str, scalar: yaml.Node | None, word: str) -> list[Place]:
        """The place of each match of the word in a YAML text. An anchor or a comment may come before that text."""
        if not isinstance(scalar, yaml.ScalarNode):
            return []
        count = len(word_pattern(word).findall(scalar.value))
        written = self.words(Place(path, *yaml_nodes.span(scalar)), word) if count else []
        return written[-count:] if len(written) >= count else []

    def obstacle(self, at: Place | Node, reason: str, word: str | None = None) -> Obstacle:
        """It is placed at the word, if the place or the node's code has that."""
        if isinstance(at, Node):
            code = self.code(at) if isinstance(at, Code) else None
            if code is None:
                return Obstacle(self._workspace.shown_path(at), self._manifest.declared_line(at) or 1, reason)
            at = code
        at = next(iter(self.words(at, word) if word else ()), at)
        return Obstacle(at.path, self.read(at.path).count("\n", 0, at.start) + 1, reason)
