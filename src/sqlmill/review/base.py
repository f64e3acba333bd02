"""The project as it was at a commit, parsed for the same target as the working tree."""

from __future__ import annotations

import dataclasses
import os
import re
import threading
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from sqlmill.context.settings_scope import SettingsScope
from sqlmill.engines.engine import Engine
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import Reporter
from sqlmill.files import FileSource, load_yaml, read_text
from sqlmill.graph.nodes import Json
from sqlmill.parse import loading
from sqlmill.parse.parser import Parser
from sqlmill.project.project import PROJECT_FILE, Project
from sqlmill.review.git import Commit, Repository
from sqlmill.workspace.diagnostics import report
from sqlmill.workspace.invocation import Settings
from sqlmill.workspace.workspace import Workspace


class Base:
    """A copy of the commit's files. What git does not hold comes from the working tree, as both sides share it."""

    def __init__(self, head: Workspace, repository: Repository, commit: Commit, folder: Path) -> None:
        self._head, self.repository, self.commit, self._folder = head, repository, commit, folder.resolve()
        inside = head.project.root.resolve().relative_to(repository.root)
        self.root = self._folder / inside
        self._exported: list[Path] = []
        self._export([self.root])
        if not (self.root / PROJECT_FILE).is_file():
            raise UsageError(f"{commit.label} has no {inside / PROJECT_FILE}, so there is nothing to compare with.")
        self._is_complete = False
        self._copying = threading.Lock()

    @cached_property
    def changed_files(self) -> list[str]:
        return self.repository.changed_since(self.commit.id)

    def copy_of(self, path: Path) -> Path:
        """Where the commit's version is of a file, a folder or a pattern in the working tree."""
        inside = path.relative_to(self.repository.root)
        fixed = self._folder.joinpath(*takewhile(lambda part: not re.search(r"[*?\[]", part), inside.parts))
        with self._copying:
            self._export([fixed])
            self._link_ignored([fixed])
        return self._folder / inside

    def changed_settings(self) -> list[str]:
        """The committed files that both sides take from the working tree, where it has changed them."""
        root = self._head.project.root
        paths = [(root / name).resolve() for name in (self._head.engine.target.path, ".env")]
        changed = {self.repository.root / name for name in self.changed_files}
        return [path.name for path in paths if path in changed and self.copy_of(path).exists()]

    def parse(self, engine: Engine) -> Workspace:
        head = self._head
        # It has no listeners: warnings about code that the change may have mended would mislead.
        options = replace(head.options, warn_error=False, warn_error_options={})
        invocation = dataclasses.replace(head.invocation, options=options, reporter=Reporter())
        try:
            if not self._is_complete:
                self._link_ignored([self.root / "vars.yml"])
            settings = Settings(invocation, Project.read(self.root, FileSource()), head.environment, {})
            settings = loading.with_rendered_project(loading.with_target(settings, engine))
            loading.accept_project(settings)
            if not self._is_complete:
                self._complete(settings)
            packages = loading.load_packages(settings)
            base = Parser(settings, engine, packages, head.manifest.upstream, copy_of=head).parse()
            report(base.diagnostics, base.reporter, base.manifest)
            return base
        except SqlmillError as error:
            cause = str(error).replace(f"{self.root}{os.sep}", "")
            raise UsageError(
                f"The base, {self.commit.label} ({self.commit.id[:7]}), does not parse. Choose another with --base. "
                f"In that commit:\n{cause}"
            ) from None

    def _complete(self, settings: Settings) -> None:
        project = settings.project
        folders = [Path(os.path.normpath(self.root / path)) for path in project.resource_paths]
        self._export(folders)
        self._link_ignored(folders)
        self._provide_packages(settings)
        self._is_complete = True

    def _in_repository(self, paths: Iterable[Path]) -> list[str]:
        return [path.relative_to(self._folder).as_posix() for path in paths if path.is_relative_to(self._folder)]

    def _export(self, paths: Iterable[Path]) -> None:
        """Links are followed, since they may lead to another part of the repository."""
        new = [
            path
            for path in paths
            if path.is_relative_to(self._folder) and not any(map(path.is_relative_to, self._exported))
        ]
        if not new:
            return
        self._exported += new
        self.repository.export(self.commit.id, self._in_repository(new), self._folder)
        links = [link for path in new for link in (path, *path.rglob("*")) if link.is_symlink()]
        self._export([Path(os.path.realpath(link)) for link in links])

    def _link_ignored(self, paths: list[Path]) -> None:
        inside = self._in_repository(paths)
        for name in self.repository.ignored(inside) if inside else []:
            copy = self._folder / name
            if not os.path.lexists(copy) and copy.parent.resolve().is_relative_to(self._folder):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.symlink_to(self.repository.root / name)

    def _provide_packages(self, settings: Settings) -> None:
        project, current = settings.project, self._head.project
        if not project.packages_dir.resolve().is_relative_to(self._folder):
            return
        if any(project.packages_dir.glob(f"*/{PROJECT_FILE}")):
            return  # the commit holds them
        listed, locked = _packages_of(project.root)
        now_listed, now_locked = _packages_of(current.root)
        if now_listed and not listed:
            return
        if listed == now_listed and (locked == now_locked or not locked):
            wanted = None
        elif locked and all(entry in now_locked and "name" in entry for entry in locked):
            wanted = {entry["name"] for entry in locked}
        else:
            self._install(settings, listed)
            return
        project.packages_dir.mkdir(parents=True, exist_ok=True)
        for name, package in self._head.packages.items():
            if package is not current and (wanted is None or name in wanted):
                (project.packages_dir / package.root.name).symlink_to(self._version_of(package.root), True)

    def _version_of(self, installed: Path) -> Path:
        """A local package that lives in the repository has a version in the commit too."""
        source = installed.resolve()
        if installed.is_symlink() and source.is_relative_to(self.repository.root):
            copy = self._folder / source.relative_to(self.repository.root)
            self._export([copy])
            if (copy / PROJECT_FILE).is_file():
                return copy
        return source

    def _install(self, settings: Settings, listed: list[Json]) -> None:
        from sqlmill.packages.installer import install

        project = settings.project
        local = [entry["local"] for entry in listed if "local" in entry]
        self._export([Path(os.path.normpath(self.root / str(path))) for path in local])
        self._head.reporter.info(f"Installing the packages of {self.commit.label}, which differ from those here.")
        scope = SettingsScope(settings, {**project.vars, **settings.options.vars}, allow_secrets=True)
        try:
            install(
                project.root,
                project_name=project.name,
                install_path=project.packages_dir,
                render=scope.render,
                say=lambda line: None,
            )
        except SqlmillError as error:
            raise UsageError(f"Its packages differ from those here, and could not be installed: {error}") from None


def _packages_of(root: Path) -> tuple[list[Json], list[Json]]:
    """The entries that a project lists, and those that it has locked."""

    def entries(name: str) -> list[Json]:
        document = load_yaml(read_text(root / name, name), name) if (root / name).is_file() else None
        found = document.get("packages") if isinstance(document, dict) else None
        return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []

    return entries("packages.yml") or entries("dependencies.yml"), entries("package-lock.yml")
