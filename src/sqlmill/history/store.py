"""target/history/: a file for each run, and for each target one with every node's latest result.

Each file appears whole, and a run's file never changes, so runs need no lock. One that cannot be read or written is
passed over, since no build depends on it.
"""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sqlmill.files import write_atomically
from sqlmill.history.runs import NodeRun, Run

MOST_RUNS = 100  # of one target
MOST_BYTES = 20_000_000  # of all runs
_GZIP, _ENDING = 31, ".json.gz"
T = TypeVar("T")


class _Latest(Struct):
    run: Run  # the last one, but with every node's latest result, however old
    files: set[str]  # the runs that it takes in. Of two at once, one may be missing, and the next reader adds it.


class History:
    """The runs on one target, or its freshness `checks`. Those are kept apart, so as to push out no run."""

    def __init__(self, target_dir: Path, target: str, checks: bool = False) -> None:
        self._folder = target_dir / "history"
        # A target's name can be any text, even a secret.
        self._suffix = f"-{_digest(target, *['checks'] * checks)}{_ENDING}"

    def runs(self) -> list[Run]:
        """Oldest first."""
        return [run for name in self._own(self._sizes()) if (run := self._read(name, Run))]

    def latest(self) -> Run | None:
        """The last run, with the latest result of every node, from whichever run that was."""
        latest = self._latest(self._own(self._sizes()))
        return latest.run if latest else None

    def timings(self) -> dict[str, float]:
        """How long each node took when it last ran."""
        results = latest.results if (latest := self.latest()) else {}
        return {key: each.seconds for key, each in results.items() if each.status != "skipped" and each.seconds}

    def has(self, run: Run) -> bool:
        """Whether it is kept, for this target or another."""
        return any(name.startswith(_stem(run)) for name in self._sizes())

    def add(self, run: Run, nodes: Container[str]) -> None:
        """Keep a run, unless some target has it already. `nodes` are those of the project, which outlast their runs."""
        if self.has(run):
            return
        sizes = self._sizes()
        latest = _with(self._latest(self._own(sizes)), name := _stem(run) + self._suffix, run)
        size = self._write(name, run)
        latest.run.results = {key: each for key, each in latest.run.results.items() if key in nodes}
        self._write(f"latest{self._suffix}", latest)
        self._prune(sizes, MOST_BYTES - size)

    def _latest(self, names: list[str]) -> _Latest | None:
        latest = self._read(f"latest{self._suffix}", _Latest)
        for name in names:
            if not (latest and name in latest.files) and (run := self._read(name, Run)):
                latest = _with(latest, name, run)
        return latest and _Latest(latest.run, latest.files & set(names))

    def _prune(self, earlier: dict[str, int], room: int) -> None:
        """Delete the oldest of the earlier runs, and the latest results of a target that has no run left.

        Each target's newest run goes last, so that work on one target does not erase another's results.
        """
        newest = set({name[-len(self._suffix) :]: name for name in sorted(earlier)}.values())
        surplus, kept, emptied = set(self._own(earlier)[: 1 - MOST_RUNS]), {self._suffix}, set()
        for name in sorted(earlier, key=lambda name: (name in newest, name), reverse=True):
            room -= 0 if name in surplus else earlier[name]
            if name in surplus or room < 0:
                (self._folder / name).unlink(missing_ok=True)
                emptied.add(name[-len(self._suffix) :])
            else:
                kept.add(name[-len(self._suffix) :])
        for suffix in emptied - kept:
            (self._folder / f"latest{suffix}").unlink(missing_ok=True)

    def _sizes(self) -> dict[str, int]:
        """The files of every target's runs."""
        sizes = {}
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if entry.name[0].isdigit() and entry.name.endswith(_ENDING):
                    with suppress(OSError):  # another run has just deleted it
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def _own(self, sizes: dict[str, int]) -> list[str]:
        return sorted(name for name in sizes if name.endswith(self._suffix))

    def _read(self, name: str, kind: type[T]) -> T | None:
        with suppress(OSError, zlib.error, msgspec.DecodeError):
            return msgspec.json.decode(zlib.decompress((self._folder / name).read_bytes(), _GZIP), type=kind)
        return None

    def _write(self, name: str, value: Struct) -> int:
        content = zlib.compress(msgspec.json.encode(value), 1, _GZIP)
        write_atomically(self._folder / name, content)
        return len(content)


def _with(latest: _Latest | None, name: str, run: Run) -> _Latest:
    """A run that another tool made may come in after a later one."""
    last, files = (latest.run, latest.files) if latest else (replace(run, results={}), set())
    results = dict(last.results)
    for key, result in run.results.items():
        results[key] = _later_of(results[key], result) if key in results else result
    return _Latest(replace(last if last.finished_at > run.finished_at else run, results=results), files | {name})


def _later_of(known: NodeRun, new: NodeRun) -> NodeRun:
    earlier, later = (new, known) if known.finished_at > new.finished_at else (known, new)
    if later.status == "reused":  # it keeps the time that it takes to build
        later = replace(later, seconds=earlier.seconds)
    if earlier.last_built and not (later.last_built and later.last_built >= earlier.last_built):
        later = replace(later, built_at=earlier.last_built)
    return later


def _stem(run: Run) -> str:
    return f"{run.finished_at:%Y%m%dT%H%M%S%f}-{_digest(run.invocation_id)}"


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:8]
