"""Keeping an answer short, and saying where it was cut. Secrets are masked first, as a cut would hide them."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from sqlmill.graph.results import Rows
from sqlmill.wording import plural

MOST_CHARACTERS = 12_000
MOST_ROWS = 200
_LONGEST_VALUE = 200
_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")

Mask = Callable[[str], str]


def page(text: str, offset: int | None) -> str:
    """The part that starts at `offset`. None is for an answer that cannot be asked for again cheaply."""
    start = offset or 0
    if start and start >= len(text):
        return f"[The answer has only {len(text)} characters.]"
    if len(text) - start <= MOST_CHARACTERS:
        return text[start:]
    end = start + MOST_CHARACTERS
    end = text.rfind("\n", end - MOST_CHARACTERS // 4, end) + 1 or end
    advice = "Ask for less." if offset is None else f"For the rest, call again with offset={end}."
    shown = text[start:end].removesuffix("\n")
    return f"{shown}\n[Cut at character {end} of {len(text)}. {advice}]"


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"


def table(rows: Rows, limit: int, mask: Mask) -> str:
    """A JSON array a line, so that null, 'null' and '' differ. `rows` has one more than `limit` if there are more."""
    lines = [[_cell(value, mask) for value in row] for row in (rows.columns, *rows.rows[:limit])]
    texts = [f"[{','.join(text for text, _ in line)}]" for line in lines]
    room = MOST_CHARACTERS - 200 - len(texts[0])
    shown = 0
    while shown + 1 < len(texts) and (room := room - len(texts[shown + 1]) - 1) >= 0:
        shown += 1
    count = plural(shown, "row")
    notes = [f"[Cut after {count}. There are more.]" if shown < len(rows.rows) else f"{count}."]
    if any(is_cut for line in lines[: shown + 1] for _, is_cut in line):
        notes.append(f"[Cut: values that end with … have more than {_LONGEST_VALUE} characters.]")
    return "\n".join([*texts[: shown + 1], *notes])


def _cell(value: object, mask: Mask) -> tuple[str, bool]:
    """Its JSON, and whether it was cut."""
    if isinstance(value, bytes | memoryview):
        value = repr(bytes(value))
    elif isinstance(value, float) and value - value != 0:  # JSON would make null of NaN and infinity
        value = str(value)
    if not isinstance(value, str):
        try:
            whole = _ENCODER.encode(value).decode()
        except TypeError:  # a map with keys that JSON does not take
            whole = _ENCODER.encode(str(value)).decode()
        if len(whole) <= _LONGEST_VALUE and mask(whole) == whole:
            return whole, False
        value = whole
    text = mask(value)
    is_cut = len(text) > _LONGEST_VALUE
    return _ENCODER.encode(f"{text[:_LONGEST_VALUE]}…" if is_cut else text).decode(), is_cut
