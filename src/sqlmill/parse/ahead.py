"""Filling an empty cache on the machine's other cores.

Forked processes take the jobs from the last to the first, and pass on what they put on the shelf. The parser never
waits for them: it goes from the first to the last, and finds more and more already done. So a process that fails or
falls behind costs only time, and every message comes from the parser itself.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from sqlmill.events import Reporter
from sqlmill.parse.cache import Shelf

Job = TypeVar("Job")

MOST_PROCESSES = 3
JOBS_WORTH_A_PROCESS = 100
_SIZE_BYTES = 4


def _spare_cores() -> int:
    # A fork copies only the calling thread, so another could leave a lock held for ever.
    if sys.platform == "linux":
        with suppress(OSError):
            return len(os.sched_getaffinity(0)) - 1 if len(os.listdir("/proc/self/task")) == 1 else 0
    return 0


class _Channel:
    """A file in memory, since a pipe would stop the writer whenever the parser is busy."""

    def __init__(self) -> None:
        self.file, self._read_to = open(os.memfd_create("sqlmill"), "wb"), 0  # noqa: SIM115

    def send(self, entries: dict[bytes, bytes]) -> None:
        message = marshal.dumps(entries)
        self.file.write(len(message).to_bytes(_SIZE_BYTES) + message)
        self.file.flush()

    def receive(self) -> dict[bytes, bytes]:
        """All that has been written whole."""
        entries: dict[bytes, bytes] = {}
        while len(head := os.pread(self.file.fileno(), _SIZE_BYTES, self._read_to)) == _SIZE_BYTES:
            message = os.pread(self.file.fileno(), size := int.from_bytes(head), self._read_to + _SIZE_BYTES)
            if len(message) < size:
                break
            entries |= marshal.loads(message)
            self._read_to += _SIZE_BYTES + size
        return entries


def _end(process: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)


@contextmanager
def working_ahead(
    shelf: Shelf, jobs: Sequence[Job], work: Callable[[Job], object], reporter: Reporter
) -> Iterator[None]:
    """`work` is done only for what it puts on the shelf."""
    count = min(MOST_PROCESSES, len(jobs) // JOBS_WORTH_A_PROCESS, _spare_cores()) if shelf.is_empty else 0
    with ExitStack() as stack:
        stack.callback(shelf.suppliers.clear)
        for number in range(count):
            try:
                channel = _Channel()
                stack.enter_context(channel.file)
                process = os.fork()
            except OSError:
                break
            if not process:
                try:
                    reporter.listeners.clear()
                    shelf.suppliers.clear()
                    for job in jobs[::-1][number::count]:
                        with suppress(Exception):
                            work(job)
                        channel.send(shelf.hand_over())
                finally:
                    os._exit(0)
            stack.callback(_end, process)
            shelf.suppliers.append(channel.receive)
        yield
