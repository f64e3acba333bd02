"""Ctrl-C and SIGTERM as KeyboardInterrupt, raised where it cannot be lost."""

from __future__ import annotations

import os
import signal
import threading
from types import FrameType


def interrupt_on_signals() -> None:
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """It waits for the end of an import, in which an extension module may swallow the exception, or abort."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame is None:
        raise KeyboardInterrupt
    again = threading.Timer(0.02, os.kill, [os.getpid(), number])
    again.daemon = True
    again.start()
