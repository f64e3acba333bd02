"""Replacing the installed packages: all of them or none."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(install_path: Path, copies: dict[str, Path], links: dict[str, Path]) -> Iterator[None]:
    """Put the new packages in place, and put the old ones back if that or the block fails.

    Entries are renamed one by one because the folder itself may be a link or a mounted volume.
    """
    install_path.mkdir(parents=True, exist_ok=True)
    leaving = [path for path in install_path.iterdir() if _is_package(path) or path.name in copies | links]
    work = Path(tempfile.mkdtemp(prefix="__sqlmill_", dir=install_path))
    new, old = work / "new", work / "old"
    moves = [(path, old / path.name) for path in leaving]
    moves += [(new / name, install_path / name) for name in copies | links]
    started: list[tuple[Path, Path]] = []
    try:
        new.mkdir()
        old.mkdir()
        for name, source in copies.items():
            shutil.move(source, new / name)
        for name, source in links.items():
            _link(source, new / name, install_path.resolve())
        for source, destination in moves:
            started.append((source, destination))
            source.rename(destination)
        yield
    except BaseException:
        for source, destination in reversed(started):
            if not os.path.lexists(source):
                destination.rename(source)
        shutil.rmtree(work)  # not reached if the old packages could not go back, so they survive
        raise
    shutil.rmtree(work)


def _is_package(path: Path) -> bool:
    """Anything else in the folder is the user's own, and stays."""
    return (path / "dbt_project.yml").is_file() or (path.is_symlink() and not path.exists())


def _link(source: Path, link: Path, install_path: Path) -> None:
    try:
        link.symlink_to(source, target_is_directory=True)
    except OSError:  # Windows allows links only in developer mode
        shutil.copytree(
            source, link, ignore=lambda parent, names: [n for n in names if Path(parent, n) == install_path]
        )
