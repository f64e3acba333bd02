"""Errors as they cross between an adapter's code and sqlmill's. Each side catches only its own kinds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from dbt_common.exceptions import CompilationError, DbtDatabaseError, DbtRuntimeError

from sqlmill.engines.driver import DriverError, offset_of
from sqlmill.errors import SqlmillError, TemplateError

_LINE = re.compile(r"\bline (\d+)", re.I)
_UNKNOWN_NAME = re.compile(r"(?:Unknown [a-z ]*identifier|(Function) with name) [`']([^`']+)[`']")  # ClickHouse's words
_OURS, _THEIRS = "sqlmill_error", "adapter_error"


def message_of(error: Exception) -> str:
    return str(getattr(error, "msg", None) or error).strip() or type(error).__name__


def refusal(error: Exception, sql: str, lines_before: int) -> DriverError:
    """A statement's failure. `lines_before` is how many the adapter put in front of it."""
    message = message_of(error)
    line = int(found[1]) - lines_before if (found := _LINE.search(message)) else 0
    offset = offset_of(sql, line, 0) if 0 < line <= sql.count("\n") + 1 else _place_of_name(message, sql)
    ours = DriverError(message, offset)
    vars(ours)[_THEIRS] = error
    return ours


def _place_of_name(message: str, sql: str) -> int | None:
    """Where the SQL has the name that a message says is unknown. A column's may be right on another line."""
    if not (unknown := _UNKNOWN_NAME.search(message)):
        return None
    name = re.escape(unknown[2]).replace(r"\.", r"[`\"]?\.[`\"]?") + (r"\s*\(" if unknown[1] else r"(?!\w)")
    places = [found.start() for found in re.finditer(rf"(?<!\w){name}", sql)]
    return places[0] if places and (unknown[1] or "\n" not in sql[places[0] : places[-1]]) else None


@contextmanager
def called_by_adapter() -> Iterator[None]:
    """An adapter may expect a statement to fail, as when it looks for a table."""
    try:
        yield
    except SqlmillError as error:
        theirs = vars(error).get(_THEIRS)
        if theirs is None:
            raise
        vars(theirs)[_OURS] = error
        raise theirs from theirs.__cause__


@contextmanager
def calling_adapter() -> Iterator[None]:
    try:
        yield
    except SqlmillError:
        raise
    except Exception as error:
        ours = vars(error).get(_OURS) or error.__cause__
        if isinstance(ours, SqlmillError):
            raise ours from None
        if isinstance(error, DbtDatabaseError):
            raise refusal(error, "", 0) from error
        if not isinstance(error, DbtRuntimeError):
            raise
        raise (TemplateError if isinstance(error, CompilationError) else SqlmillError)(message_of(error)) from error
