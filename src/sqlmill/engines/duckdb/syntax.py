"""DuckDB's parser, on a database in memory that holds nothing and may open nothing."""

from __future__ import annotations

from functools import cache

import duckdb

from sqlmill.engines.duckdb.driver import parser_error
from sqlmill.errors import DatabaseError


@cache
def _empty_database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(":memory:", config={"enable_external_access": False, "threads": 1})


def syntax_error(sql: str) -> DatabaseError | None:
    with _empty_database().cursor() as cursor:  # one for each call, as threads cannot share one
        try:
            return parser_error(cursor, sql)
        except duckdb.Error:  # reading a PRAGMA or an IMPORT may want a file
            return None
