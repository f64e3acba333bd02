"""DuckDB's parser, on a database in memory that holds nothing and may open nothing."""

from __future__ import annotations

import threading

import duckdb

from sqlmill.engines.duckdb.driver import parser_error
from sqlmill.errors import DatabaseError


class _Empty(threading.local):
    """Threads cannot share a connection."""

    def __init__(self) -> None:
        self.database = duckdb.connect(":memory:", config={"enable_external_access": False, "threads": 1})


_EMPTY = _Empty()


def syntax_error(sql: str) -> DatabaseError | None:
    try:
        return parser_error(_EMPTY.database, sql)
    except duckdb.Error:  # reading a PRAGMA or an IMPORT may want a file
        return None
