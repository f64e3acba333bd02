"""Noticing the files that change on disk, as by git or `sqlmill deps`. Not every editor reports them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sqlmill.project.options import Options
from sqlmill.project.profile import PROFILES_FILE, profiles_dirs
from sqlmill.workspace.workspace import Workspace

_READ = (".sql", ".py", ".js", ".csv", ".yml", ".yaml", ".md", ".j2", ".jinja", ".jinja2", ".env", ".dbtignore")
Stamps = dict[str, tuple[int, int, int]]  # by path: when it last changed in any way, when it was written, its size


def is_read(path: Path | str) -> bool:
    """Whether parsing reads files of this kind."""
    return str(path).lower().endswith(_READ)


def stamps_of(root: Path, options: Options, workspace: Workspace | None) -> Stamps:
    """Of every file that parsing may read. Without a workspace, of those that may have kept it from being made."""
    paths = [str(folder / PROFILES_FILE) for folder in profiles_dirs(options, root)]
    installed = workspace.project.packages_dir if workspace else root / "dbt_packages"
    for folder in (root, *installed.glob("*/")):
        paths += map(str, folder.glob("*"))
    for project in workspace.packages.values() if workspace else ():
        paths += _below(project.root / folder for folder in (*project.resource_paths, *project.paths("docs-paths")))
    stamps: Stamps = {}
    for path in filter(is_read, paths):
        with suppress(OSError):
            found = os.stat(path)
            stamps[path] = max(found.st_ctime_ns, found.st_mtime_ns), found.st_mtime_ns, found.st_size
    return stamps


def _below(folders: Iterable[Path]) -> Iterator[str]:
    for folder in folders:
        for directory, subfolders, names in os.walk(folder):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            yield from (os.path.join(directory, name) for name in names if name[0] not in ".#~")
