"""Following the edges of any graph: nodes' parents or children, or the macros that macros call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(start: Iterable[T], neighbours: Callable[[T], Iterable[T]], depth: int | None = None) -> list[T]:
    """The start and all that can be reached from it, in at most `depth` steps. Each comes once, nearest first."""
    steps = dict.fromkeys(start, 0)
    found = list(steps)
    for each in found:
        if steps[each] == depth:
            break
        for neighbour in neighbours(each):
            if neighbour not in steps:
                steps[neighbour] = steps[each] + 1
                found.append(neighbour)
    return found
