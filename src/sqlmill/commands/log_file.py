"""logs/dbt.log: every statement and every message."""

from __future__ import annotations

import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from sqlmill.errors import UsageError, WriteError
from sqlmill.events import LEVELS, BatchFinished, Event, NodeFinished, Note, Reporter, Statement

FILES_KEPT = 5


class LogFile:
    def __init__(self, folder: Path, level: str, max_bytes: int, heading: str, reporter: Reporter) -> None:
        path = self._path = folder / "dbt.log"
        self._threshold, self._reporter = LEVELS.index(level), reporter
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if max_bytes and path.exists() and path.stat().st_size > max_bytes:
                names = [path, *(path.with_name(f"dbt.log.{number}") for number in range(1, FILES_KEPT + 1))]
                for newer, older in reversed(list(pairwise(names))):
                    if newer.exists():
                        newer.replace(older)
            self._file = path.open("a", encoding="utf-8", errors="replace")
        except OSError as error:
            raise UsageError(f"The log cannot be written to {folder}: {error.strerror}. Set --log-path.") from None
        self._file.write(f"\n{'=' * 20} {heading}\n")

    def __call__(self, event: Event) -> None:
        try:
            if not self._file.closed:
                self._record(event)
        except OSError as error:
            self._give_up(error)

    def _record(self, event: Event) -> None:
        if isinstance(event, Statement):
            owner = event.node.unique_id if event.node else "run"
            self._write("debug", f"{owner}: {event.outcome} in {event.seconds:.3f}s\n{event.sql}")
        elif isinstance(event, Note):
            self._write(event.level, event.text)
        elif isinstance(event, BatchFinished):
            self._write("info", f"{event.result.node.unique_id}: batch {event.period}: {event.result.status}")
        elif isinstance(event, NodeFinished):
            result = event.result
            self._write(
                "error" if result.failed else "info",
                f"{result.node.unique_id}: {result.status} {self._reporter.mask(result.message or '')}",
            )
            if result.failed or result.execution_time > 1:
                self._file.flush()

    def _write(self, level: str, text: str) -> None:
        if LEVELS.index(level) >= self._threshold:
            self._file.write(f"{time.strftime('%H:%M:%S')} [{level:5}] {text}\n")

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        """The command goes on, or a statement that has just been committed would be reported as failed."""
        with suppress(OSError):
            self._file.close()
        self._reporter.emit(Note("warn", f"{WriteError.of(error, self._path)} The log is incomplete."))
