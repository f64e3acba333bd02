"""The few kinds of mistake that sqlmill reports, each with its place in the user's files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self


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


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely misspells."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, with its leading space, or nothing."""
    found = closest(word, choices)
    return f" Did you mean '{found}'?" if found else ""
