"""Parsing faster by forking and by pausing the garbage collector, which only the process's owner may do."""

from __future__ import annotations

import gc
import marshal
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sqlmill.project.options import CacheEntries, CacheFiller, Process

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

    def send(self, entries: CacheEntries) -> None:
        message = marshal.dumps(entries)
        self.file.write(len(message).to_bytes(_SIZE_BYTES) + message)
        self.file.flush()

    def receive(self) -> CacheEntries:
        """All that has been written whole."""
        entries: CacheEntries = {}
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


class OwnProcess(Process):
    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Parsing makes many objects and frees few, so looking for cycles among them is wasted time."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
            gc.freeze()  # they last as long as the command
        finally:
            if was_enabled:
                gc.enable()

    def close(self) -> None:
        gc.unfreeze()

    @contextmanager
    def in_parallel(self, jobs: int, work: Callable[[int], CacheEntries]) -> Iterator[list[CacheFiller]]:
        """Forked processes take the jobs from the last to the first.

        The parser never waits for them: it goes from the first to the last, and finds more and more already done.
        So a process that fails or falls behind costs only time.
        """
        count, fillers = min(MOST_PROCESSES, jobs // JOBS_WORTH_A_PROCESS, _spare_cores()), list[CacheFiller]()
        with ExitStack() as stack:
            for number in range(count):
                try:
                    channel = _Channel()
                    stack.enter_context(channel.file)
                    process = os.fork()
                except OSError:
                    break
                if not process:
                    try:
                        for job in range(jobs)[::-1][number::count]:
                            with suppress(Exception):
                                channel.send(work(job))
                    finally:
                        os._exit(0)
                stack.callback(_end, process)
                fillers.append(channel.receive)
            yield fillers
