"""The few kinds of mistake that sqlmill reports, each with its place in the user's files."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from functools import lru_cache
from typing import Self

_MOST_COMPARED = 200


class SqlmillError(Exception):
    """A mistake that the user can mend. It prints as `path:line: message`, never as a traceback."""

    kind = "Runtime Error"
    called_at: int | None = None  # for a mistake inside a macro, the caller's line
    node: str | None = None  # the unique_id of the node that it is about
    missing: str | None = None  # the name that was not found, if that is the mistake

    def __init__(
        self, message: str, path: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.path, self.line, self.column = message, path, line, column

    def for_lack_of(self, name: str | None) -> Self:
        self.missing = name
        return self

    def at(self, path: str | None, line: int | None = None) -> Self:
        """Give the error a place, unless it already has a more exact one."""
        if self.path is None:
            self.path, self.line = path, self.line or line
        return self

    def __str__(self) -> str:
        if self.path is None:
            return self.message
        place = f"{self.path}:{self.line}" if self.line else self.path
        return f"{place}: {self.message}"


class UsageError(SqlmillError):
    """A flag, argument or selector is wrong."""

    kind = "Usage Error"


class ProjectError(SqlmillError):
    """A project, profile or properties file is wrong."""

    kind = "Parsing Error"


class TemplateError(SqlmillError):
    """Jinja could not be rendered."""

    kind = "Compilation Error"


class DataError(SqlmillError):
    """Going on would lose or falsify data, so nothing was written."""

    kind = "Data Error"


class DatabaseError(SqlmillError):
    """The database refused a connection or a statement."""

    kind = "Database Error"
    sql: str | None = None
    offset: int | None = None  # where in `sql` the database found the fault


class Cancelled(SqlmillError):
    """The run was stopped, by Ctrl-C or --fail-fast, while this was under way. Nothing need be wrong with it."""


class WriteError(SqlmillError, OSError):
    """The system refused to write a file."""

    @classmethod
    def of(cls, error: OSError, path: object) -> Self:
        reason = error.strerror or str(error)
        if isinstance(error, IsADirectoryError):
            reason = "It is a folder, and a file's name is needed"
        elif isinstance(error, NotADirectoryError | FileExistsError):
            reason = "A file is in the place of one of its folders"
        return cls(f"It cannot be written: {reason}.", str(path))


def counted(count: int, word: str) -> str:
    return f"{count:,} {word}{'s' * (count != 1)}"


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely misspells."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    word, compared = word.lower(), list(by_lower)
    if len(compared) > _MOST_COMPARED:  # difflib is slow, so it gets only those with the most letter pairs in common
        pairs = _pairs(word)
        compared = heapq.nsmallest(20, compared, key=lambda choice: len(pairs ^ _pairs(choice)))
    found = difflib.get_close_matches(word, compared, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


@lru_cache(maxsize=1 << 15)
def _pairs(word: str) -> frozenset[str]:
    return frozenset(word[index : index + 2] for index in range(len(word)))


def is_typo(word: str, meant: str) -> bool:
    """Whether they differ at most in case, in dashes, and in one letter or the order of two. A digit is no typo."""
    if abs(len(word) - len(meant)) > 1:
        return False
    a, b = word.lower().replace("-", "_"), meant.lower().replace("-", "_")
    shared = next((index for index, letter in enumerate(a) if b[index : index + 1] != letter), len(a))
    a, b = a[shared:], b[shared:]
    is_one_edit = a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
    return is_one_edit and list(filter(str.isdigit, a)) == list(filter(str.isdigit, b))


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space, or nothing."""
    found = closest(word, choices)
    return f" Did you mean '{found}'?" if found else ""
