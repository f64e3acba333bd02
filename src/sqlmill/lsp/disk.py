"""Noticing the files that change on disk, as by git or `sqlmill deps`. Not every editor reports them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sqlmill.project.options import Options
from sqlmill.project.profile import PROFILES_FILE, profiles_dirs
from sqlmill.project.project import Project
from sqlmill.workspace.workspace import Workspace

_READ = (".sql", ".py", ".js", ".csv", ".yml", ".yaml", ".md", ".j2", ".jinja", ".jinja2")
_SETTINGS = (  # in a project's own folder, where other tools keep YAML too
    *("dbt_project.yml", "profiles.yml", "packages.yml", "dependencies.yml", "package-lock.yml", "selectors.yml"),
    *("vars.yml", "catalogs.yml", ".env", ".dbtignore"),
)
# These are read from disk even while they are open, so an edit counts once it is saved.
ONLY_SAVED = ("profiles.yml", "packages.yml", "dependencies.yml", "package-lock.yml", ".env", ".csv")
Stamps = dict[str, tuple[int, int, int]]  # by path: when it last changed in any way, when it was written, its size


def _folders(project: Project) -> list[str]:
    return [*project.resource_paths, *project.paths("docs-paths")]


def is_parsed(shown: str, workspace: Workspace) -> bool:
    """Whether parsing may read the file that has this path in messages."""
    for project in workspace.packages.values():
        folder, _, name = shown.removeprefix(project.shown_root).rpartition("/")
        is_setting = not folder and name in _SETTINGS
        is_inside = any(each == "." or f"{folder}/".startswith(f"{each}/") for each in _folders(project))
        if shown.startswith(project.shown_root) and (is_setting or (is_inside and name.lower().endswith(_READ))):
            return True
    return False


def stamps_of(root: Path, options: Options, workspace: Workspace | None) -> Stamps:
    """Of every file that parsing may read. Without a workspace, of those that may have kept it from being made."""
    paths = [str(folder / PROFILES_FILE) for folder in profiles_dirs(options, root)]
    installed = workspace.project.packages_dir if workspace else root / "dbt_packages"
    for folder in (root, *installed.glob("*/")):
        paths += (str(folder / name) for name in _SETTINGS)
    for project in workspace.packages.values() if workspace else ():
        paths += _below(project.root / folder for folder in _folders(project))
    stamps: Stamps = {}
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            stamps[path] = max(found.st_ctime_ns, found.st_mtime_ns), found.st_mtime_ns, found.st_size
    return stamps


def _below(folders: Iterable[Path]) -> Iterator[str]:
    for folder in folders:
        for directory, subfolders, names in os.walk(folder):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            read = (name for name in names if name[0] not in ".#~" and name.lower().endswith(_READ))
            yield from (os.path.join(directory, name) for name in read)
