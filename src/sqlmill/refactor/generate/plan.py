"""What one `generate` gathers: its files, and what it has to say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from sqlmill.context.run_context import RunContext
from sqlmill.file_changes import FileChange, FileChanges
from sqlmill.files import KeyPath
from sqlmill.graph.coverage import folded
from sqlmill.refactor.generate.spelling import without_jinja
from sqlmill.refactor.generate.yaml_file import CannotAdd, YamlFile
from sqlmill.refactor.yaml_nodes import text_of


class Generated(Struct):
    changes: FileChanges
    notes: list[str]  # what was left out, and why


class Plan:
    def __init__(self, context: RunContext) -> None:
        self.context, self.project = context, context.workspace.project
        self.notes: list[str] = []
        self.new_files: list[FileChange] = []
        self._files: dict[tuple[str, str], YamlFile] = {}

    def yaml(self, path: str, package: str | None = None) -> YamlFile:
        """Another package's file is only read."""
        key = package or self.project.name, path.replace("\\", "/")
        if key not in self._files:
            self._files[key] = YamlFile(self.context.workspace.packages[key[0]], key[1])
        return self._files[key]

    @contextmanager
    def adding_to(self, name: str) -> Iterator[None]:
        try:
            yield
        except CannotAdd as reason:
            self.notes.append(f"Not all could be added to {name}: {reason}.")

    def result(self) -> Generated:
        own = (file.change() for (package, _), file in self._files.items() if package == self.project.name)
        changes = [change for change in (*own, *self.new_files) if change.edits]
        return Generated(FileChanges.of(self.project.root, changes), list(dict.fromkeys(self.notes)))


def named_in(file: YamlFile, keys: KeyPath, name: str) -> KeyPath | None:
    """The place of a list's entry of that name. One that matches exactly comes before one in another case."""
    names = [text_of(entry, "name") for entry in file.listed(keys)]
    exact = [index for index, each in enumerate(names) if each in (name, without_jinja(name))]
    alike = [index for index, each in enumerate(names) if folded(each) == folded(name)]
    return next(([*keys, index] for index in (*exact[::-1], *alike[::-1])), None)
