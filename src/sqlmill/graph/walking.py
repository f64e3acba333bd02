"""Following the edges of any graph: nodes' parents or children, or the macros that macros call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(start: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The start and all that can be reached from it, each once, nearest first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for each in found:
        for neighbour in neighbours(each):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
