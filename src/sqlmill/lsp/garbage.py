"""When to collect all garbage. That stops every thread for as long as it takes to visit the whole project."""

from __future__ import annotations

import gc
import sys

# How many times the memory that was last found to be in use. Counting blocks is quick, where counting objects is not.
WHEN_IDLE, AT_MOST = 1.05, 1.15


class Collector:
    def __init__(self) -> None:
        self._in_use = 0
        gc.set_threshold(5_000, 4, 1_000_000_000)  # Python makes only the short collections, of young objects

    def collect_if_grown(self, times: float) -> None:
        """Once the project has been checked, and so has all the memory that it needs."""
        self._in_use = self._in_use or sys.getallocatedblocks()
        if sys.getallocatedblocks() > times * self._in_use:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._in_use = sys.getallocatedblocks()
