"""Counts, lists and commands, as messages word them."""

from __future__ import annotations

import shlex
from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{count} B"


def suggested(*words: str) -> str:
    """A command to run next. By its backticks, cli/suggestions.py finds it and adds the present command's flags."""
    return f"`sqlmill {shlex.join(words)}`"


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
