"""What the two kinds of rename share: gathering edits, declaring a config, and the notes that go with them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sqlmill.file_changes import Edit, FileChange, FileChanges
from sqlmill.graph.nodes import Code, Model, Node
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.values import Obstacle, Rename, Use
from sqlmill.wording import listed


class Plan:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._texts = reader, reader.texts
        self._edits: dict[str, dict[object, Edit]] = {}  # by path, and then by what they replace
        self.moves: dict[str, str] = {}
        self.notes: list[str] = []

    def edit(self, path: str, *edits: Edit) -> None:
        """One word may be found twice, as a column's name and as the argument of its test."""
        for edit in edits:
            self._edits.setdefault(path, {}).setdefault(edit if edit.start == edit.end else edit[:2], edit)

    def add(self, uses: Iterable[Use]) -> None:
        for use in uses:
            self.edit(use.place.path, *use.edits)

    def configure(self, node: Node, keys: tuple[str, ...], value: str) -> None:
        """Add a config at the top of a node's code, or else to its YAML. `value` is both Jinja and YAML."""
        if isinstance(node, Code) and (code := self._texts.code(node)):
            text, start = self._texts.read(code.path), code.start + len(node.raw_code) - len(node.raw_code.lstrip())
            for key in reversed(keys[1:]):
                value = f"{{'{key}': {value}}}"
            indent = text[text.rfind("\n", 0, start) + 1 : start]
            if node.language == "sql":
                call = f"{{{{ config({keys[0]}={value}) }}}}\n{indent if indent.isspace() else ''}"
                self.edit(code.path, Edit(start, start, call))
            return
        for path, entry in self._texts.entries(node):
            keys = keys if keys[0] == "meta" and yaml_nodes.get(entry, "meta") else ("config", *keys)
            way = yaml_nodes.down_to(entry, keys[:-1])
            for key in reversed(keys[len(way) :]):
                value = f"{{{key}: {value}}}"
            self.edit(path, yaml_nodes.added_key(self._texts.read(path), way[-1], f"{keys[len(way) - 1]}: {value}"))

    def note_outside_readers(self, nodes: list[Node]) -> None:
        everything, children = self._reader.nodes, self._reader.children
        direct = {key for node in nodes for key in children[node.unique_id]}
        if exposures := sorted(everything[key].name for key in direct if everything[key].resource_type == "exposure"):
            self.notes.append(f"These exposures may use the old name: {listed(exposures)}.")
        if public := [node.name for node in nodes if isinstance(node, Model) and node.access == "public"]:
            self.notes.append(f"Other projects may use the old name, as these models are public: {listed(public)}.")

    def changes(self) -> FileChanges:
        files = (
            FileChange(path, self._texts.read(path), tuple(self._edits.get(path, {}).values()), self.moves.get(path))
            for path in self._edits.keys() | self.moves.keys()
        )
        return FileChanges.of(self._reader.workspace.project.root, files)

    def _of_links(self, changes: FileChanges) -> Iterator[str]:
        root = changes.root.resolve()
        for file in changes.files:
            if file.edits and not (target := (root / file.path).resolve()).is_relative_to(root):
                yield f"{file.path} is a link to {target}, which other projects may read too."

    def concluded(self, obstacles: Iterable[Obstacle]) -> Rename:
        mask = self._reader.context.reporter.mask
        if found := sorted({Obstacle(each.path, each.line, " ".join(mask(each.reason).split())) for each in obstacles}):
            return Rename(FileChanges(self._reader.workspace.project.root), found)
        changes = self.changes()
        return Rename(changes, [], [*self.notes, *self._of_links(changes)])
