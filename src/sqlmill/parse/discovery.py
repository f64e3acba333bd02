"""Finding a project's files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from sqlmill.graph.nodes import Json
from sqlmill.project.project import PROJECT_FILE, Project

_JINJA_EXTENSIONS = (".j2", ".jinja", ".jinja2")


class File:
    def __init__(self, project: Project, folder: str, path: str) -> None:
        """`path` is inside `folder`, the configured folder that the file was found in."""
        self.project, self._folder, self.path = project, folder, path
        self.original_path = path if folder == "." else f"{folder}/{path}"
        self.shown = project.shown_root + self.original_path

    @property
    def name(self) -> str:
        name, _, extension = self.path.rpartition("/")[2].rpartition(".")
        return name.rpartition(".")[0] if f".{extension.lower()}" in _JINJA_EXTENSIONS else name

    @property
    def folders(self) -> list[str]:
        return self.path.split("/")[:-1]

    @property
    def full_path(self) -> str:
        return self.original_path if os.path.isabs(self.original_path) else f"{self.project.root}/{self.original_path}"

    def within(self, packages: Mapping[str, Project]) -> File:
        """The same file in a copy of the project, which may have other text for it."""
        return File(packages[self.project.name], self._folder, self.path)

    def identity(self, kind: str, name: str) -> Json:
        """The fields that every resource has, for one that this file holds."""
        return {
            "name": name,
            "resource_type": kind,
            "package_name": self.project.name,
            "path": self.path,
            "original_file_path": self.original_path,
            "unique_id": f"{kind}.{self.project.name}.{name}",
        }

    def node_identity(self, kind: str, name: str) -> Json:
        return {**self.identity(kind, name), "fqn": [self.project.name, *self.folders, name]}

    def read(self) -> str:
        return self.project.files.read_text(self.full_path, self.shown)


class Files:
    """Each folder is walked once."""

    def __init__(self, project: Project, allows_jinja_extensions: bool) -> None:
        self.project = project
        self._endings = _JINJA_EXTENSIONS if allows_jinja_extensions else ()
        self._listed: dict[str, list[File]] = {}
        self._is_ignored: Callable[[str], bool] | None = None
        if ignored := project.read_if_present(".dbtignore"):
            from pathspec import GitIgnoreSpec, PathSpec

            # As in dbt, and unlike in git, the last pattern that matches decides: `!macros/` undoes `*` for all inside.
            self._is_ignored = PathSpec(GitIgnoreSpec.from_lines(ignored.splitlines()).patterns).match_file

    @cached_property
    def sql_models(self) -> list[File]:
        return [file for kind, file in self.of_nodes if kind == "model" and not file.path.endswith(".py")]

    @cached_property
    def macros(self) -> list[File]:
        generic_tests = [f"{folder}/generic" for folder in self.project.paths("test-paths")]
        return self.find([*self.project.paths("macro-paths"), *generic_tests], ".sql")

    @cached_property
    def properties(self) -> list[File]:
        return self.find(self.project.resource_paths, ".yml", ".yaml")

    @cached_property
    def of_nodes(self) -> list[tuple[str, File]]:
        """The files that hold nodes, each with its resource type."""
        paths = self.project.paths
        tests = [f for f in self.find(paths("test-paths"), ".sql") if f.folders[:1] not in (["generic"], ["fixtures"])]
        by_kind = {
            "model": self.find(paths("model-paths"), ".sql", ".py"),
            "snapshot": self.find(paths("snapshot-paths"), ".sql"),
            "analysis": self.find(paths("analysis-paths"), ".sql"),
            "test": tests,
            "seed": self.find(paths("seed-paths"), ".csv"),
            "function": self.find(paths("function-paths"), ".sql", ".py", ".js"),
            "operation": [File(self.project, ".", PROJECT_FILE)],
        }
        return [(kind, file) for kind, files in by_kind.items() for file in files]

    def all_read(self) -> list[File]:
        """Every file that parsing may read."""
        inner = [f"{folder}/{name}" for folder in self.project.paths("test-paths") for name in ("generic", "fixtures")]
        folders = [*self.project.resource_paths, *self.project.paths("docs-paths"), *inner]
        return self.find(folders, ".sql", ".py", ".js", ".csv", ".yml", ".yaml", ".md")

    def only_models(self) -> set[str]:
        """The SQL models that are no other kind of node too, as they are if one folder lies inside another."""
        others = [file for kind, file in self.of_nodes if kind != "model"]
        return {file.original_path for file in self.sql_models} - {file.original_path for file in others}

    def find(self, folders: Iterable[str], *extensions: str) -> list[File]:
        found: dict[str, File] = {}  # folders may lie inside each other
        extensions += tuple(each + end for each in extensions if each in (".sql", ".md") for end in self._endings)
        for folder in folders:
            if folder not in self._listed:
                self._listed[folder] = self._list(folder)
            for file in self._listed[folder]:
                if file.path.lower().endswith(extensions):
                    found.setdefault(file.original_path, file)
        return list(found.values())

    def _list(self, folder: str) -> list[File]:
        paths = self.project.files.below(os.path.join(self.project.root, folder))
        files = [File(self.project, folder, path) for path in paths if path.rpartition("/")[2][0] not in ".#~"]
        return [file for file in files if not (self._is_ignored and self._is_ignored(file.original_path))]
