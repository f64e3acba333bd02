"""Where the words of a template end up in its SQL, even by way of a macro's argument or a loop.

A numbered marker is put after each word, and the template is rendered again. If the result is the same SQL once the
markers are taken out, they show the places exactly.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sqlmill.refactor.values import Place

_MARKER = re.compile(r"qzx(\d+)xzq", re.IGNORECASE)  # letters and digits, which pass through filters and slugs
Markers = Mapping[Place, str]


class Located(NamedTuple):
    ends: dict[int, Place]  # by the offset in the SQL at which the word ends
    steering: list[Place]  # words that the Jinja reads: with a marker, it renders something else


def locate(places: Sequence[Place], sql: str, render: Callable[[Markers], str | None]) -> Located:
    """`render` gives None if it fails. Halving finds the few words that cannot be marked with few renders."""
    if not places:
        return Located({}, [])
    marked = render({place: f"qzx{number}xzq" for number, place in enumerate(places)})
    if marked is not None and _MARKER.sub("", marked) == sql:
        ends, removed = {}, 0
        for marker in _MARKER.finditer(marked):
            ends[marker.start() - removed] = places[int(marker[1])]
            removed += len(marker[0])
        return Located(ends, [])
    if len(places) == 1:
        return Located({}, list(places))
    first, second = (locate(half, sql, render) for half in (places[: len(places) // 2], places[len(places) // 2 :]))
    return Located(first.ends | second.ends, first.steering + second.steering)
