"""Results kept between commands, each under a digest of everything that it came from.

They live in the user's cache folder, never in the project, which may be a stranger's clone.
A missing or damaged file is only a slower start.
"""

from __future__ import annotations

import hashlib
import inspect
import marshal
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from sqlmill.files import write_atomically
from sqlmill.project.options import CacheEntries, CacheFiller, Process
from sqlmill.version import __version__

UNUSED_DAYS_KEPT = 30
_PARSING_CODE = ("", "builtins", "context", "engines", "graph", "jinja", "parse", "project", "workspace")


def digest(*parts: str) -> bytes:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).digest()[:16]


def _code_stamp(engine: object) -> str:
    """An install from git changes the code without changing the version."""
    folders = [Path(__file__).parents[1] / name for name in _PARSING_CODE]
    folders.append(Path(inspect.getfile(type(engine))).parent)
    files = [entry for folder in folders for entry in os.scandir(folder) if entry.name.endswith(".py")]
    newest = max(file.stat().st_mtime_ns for file in files)
    return f"{__version__} {jinja2.__version__} {msgspec.__version__} {sys.version} {newest}"


class CacheFile:
    """Entries that share a stamp. Under another stamp, the file reads as empty."""

    def __init__(self, path: Path | None, stamp: bytes, keep_unused: int = 0) -> None:
        self._path, self.stamp, self.keep_unused = path, stamp, keep_unused
        self._used: CacheEntries = {}
        self._changed = False
        self._fillers: list[CacheFiller] = []  # asked for more when a key is missing

    @cached_property
    def _old(self) -> CacheEntries:
        with suppress(OSError):
            content = memoryview(self._path.read_bytes() if self._path else b"")
            if content[:20] == self._header(content[20:]):
                entries: CacheEntries = marshal.loads(content[20:])
                return entries
        return {}

    def _header(self, body: bytes | memoryview) -> bytes:
        return self.stamp + zlib.crc32(body).to_bytes(4)

    def get(self, key: bytes) -> Any:
        """A fresh copy of what was put, or None."""
        for filler in self._fillers if key not in self._old else ():
            self._old.update(filler())
            self._changed = True
        if (stored := self._old.get(key)) is None:
            return None
        self._used[key] = stored
        return marshal.loads(stored)

    def put(self, key: bytes, value: Any) -> None:
        with suppress(ValueError):  # a value that marshal has no form for, such as a date, is made again
            self._used[key], self._changed = marshal.dumps(value), True

    @contextmanager
    def filled_in_parallel(self, process: Process, jobs: int, work: Callable[[int], object]) -> Iterator[None]:
        """If the file is empty, let other processes do the jobs too, for the sake of what they put in it."""

        def entries_of(job: int) -> CacheEntries:
            self._used = {}
            work(job)
            return self._used

        with process.in_parallel(0 if self._old else jobs, entries_of) as self._fillers:
            try:
                yield
            finally:
                self._fillers = []

    def in_memory(self) -> CacheFile:
        """A copy of what has been used, which is never saved."""
        copy = CacheFile(None, self.stamp)
        copy._old.update(self._used)
        return copy

    def save(self, secrets: Iterable[str]) -> None:
        if not (self._path and self._changed):
            return
        self._changed = False
        unused = [item for item in self._old.items() if item[0] not in self._used]
        body = marshal.dumps(dict(self._used) | dict(unused[: self.keep_unused]))
        if not any(secret.encode() in body for secret in secrets):
            with suppress(OSError):
                write_atomically(self._path, self._header(body) + body)


class Cache:
    def __init__(self, project_dir: Path, enabled: bool, engine: object) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._folder = Path(home, "sqlmill") if enabled and os.path.isabs(home) else None
        self._project, self._stamp = digest(str(project_dir)).hex(), _code_stamp(engine)
        self._files: list[CacheFile] = []

    def file(self, name: str, *inputs: str, keep_unused: int = 0) -> CacheFile:
        """`inputs` are what all of its entries came from: when they change, it starts empty."""
        path = self._folder and self._folder / f"{self._project}.{name}"
        self._files.append(CacheFile(path, digest(self._stamp, *inputs), keep_unused))
        return self._files[-1]

    def save(self, secrets: list[str]) -> None:
        if self._folder is None:
            return
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self._folder / f"{self._project}.yaml").exists():
                self._drop_old_projects(self._folder)
        for file in self._files:
            file.save(secrets)

    @staticmethod
    def _drop_old_projects(folder: Path) -> None:
        for entry in os.scandir(folder):
            if entry.stat().st_mtime < time.time() - UNUSED_DAYS_KEPT * 86400:
                os.unlink(entry)
