"""Flags and DBT_* variables in; text, progress and JSON log lines out."""

from __future__ import annotations

import gc
import sys
from typing import NoReturn


def main() -> NoReturn:
    # A command is short and makes few cycles, so frequent collections only cost time.
    gc.set_threshold(200_000, 50, 100)
    from sqlmill.cli.app import run

    status = run(sys.argv[1:])
    gc.freeze()  # spares a last collection of the whole manifest at exit
    sys.exit(status)
