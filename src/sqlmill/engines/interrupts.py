"""Keeping Ctrl-C out of a client library, which may swallow it, hang or crash."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")


def interruptibly(work: Callable[[], T], stop: Callable[[], object] = lambda: None) -> T:
    """Do the work off the main thread, which alone gets Ctrl-C. It then calls `stop` until the work has ended."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    # Ctrl-C may come between any two steps, even before the thread has begun. Whoever takes `claim` first decides.
    claim, ended = threading.Lock(), SimpleQueue[None]()
    values: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            if claim.acquire(blocking=False):
                values.append(work())
        except BaseException as error:
            errors.append(error)
        ended.put(None)

    def wait(meanwhile: Callable[[], object]) -> None:
        while not (values or errors):
            meanwhile()
            with suppress(Empty):
                ended.get(timeout=0.1)

    try:
        threading.Thread(target=run, daemon=True).start()
        wait(lambda: None)
    except KeyboardInterrupt:
        if not claim.acquire(blocking=False):
            wait(stop)
        raise
    if errors:
        raise errors[0]
    return values[0]
