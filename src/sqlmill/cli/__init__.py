"""Flags and DBT_* variables in; text, progress and JSON log lines out."""

from __future__ import annotations

import gc
import io
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    _use_utf8()
    # A command makes few cycles, so frequent collections only cost time. Much rarer ones cost memory.
    gc.set_threshold(20_000, 50, 100)
    try:
        from sqlmill.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # before the command has begun, or as it ends
        print("Interrupted.", file=sys.stderr)
        status = 2
    gc.freeze()  # spares a last collection of the whole manifest at exit
    sys.exit(status)


def _use_utf8() -> None:
    """Make the result of a command independent of the locale."""
    if sys.getfilesystemencoding() == "ascii":
        # Arguments, variables and file names are decoded as Python starts, so only a new start can mend them.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal can show only its own encoding. Files and pipes get every character.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
