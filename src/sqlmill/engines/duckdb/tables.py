"""Making a DuckDB table again from its definition.

DuckDB neither alters nor renames a table that has an index, and one that is dropped goes only at the commit.
It also changes the type of no column that has a key or a check:
https://duckdb.org/docs/stable/sql/statements/alter_table#limitations
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation

_QUOTED = r'"(?:[^"]|"")*"'
_NAME = rf'(?:{_QUOTED}|[^\s"(])+'
_HEAD = re.compile(rf"CREATE TABLE {_NAME}")
_INDEX = re.compile(rf"(CREATE (?:UNIQUE )?INDEX {_NAME} ON ){_NAME}(.*)", re.S)
_PART = re.compile(rf"'[^']*'|({_QUOTED}|\w+\b(?!\())|[(),]")


def _is_name_of(part: re.Match[str], column: Column) -> bool:
    return (part[1] or "").lower() in (column.name.lower(), column.quoted.lower())


class Definition:
    def __init__(self, connection: Connection, table: Relation, where: str) -> None:
        """`where` finds the table in DuckDB's listings."""
        self._connection, self._table, self._where = connection, table, where
        self._body, self._has_foreign_key, self._has_constraints = "", False, False
        self._indexes: list[tuple[str, str]] = []  # what comes before the table's name, and after it
        for kind, sql in connection.query(
            f"select 'TABLE', sql from duckdb_tables() where {self._where}\n"
            f"union all select 'INDEX', sql from duckdb_indexes() where {self._where}\n"
            f"union all select constraint_type, null from duckdb_constraints() where {self._where}"
        ):
            if kind == "TABLE":
                self._body = _HEAD.sub("", sql, 1)
            elif kind == "INDEX":
                self._indexes += _INDEX.findall(sql)
            self._has_foreign_key |= kind == "FOREIGN KEY"
            self._has_constraints |= kind in ("PRIMARY KEY", "UNIQUE", "CHECK")

    @property
    def stops_renaming(self) -> bool:
        return bool(self._indexes) or self._has_foreign_key

    def move(self, new: Relation) -> None:
        self._remake(new, self._table)

    def retype(self, column: Column, sql_type: str, alter: Callable[[Relation], None]) -> None:
        if not self._indexes and not (self._has_constraints and self._is_constrained(column)):
            alter(self._table)
            return
        stored = next(
            each for each in self._connection.catalog.columns(self._table) if each.name.lower() == column.name.lower()
        )
        depth, is_first = 0, False
        for part in _PART.finditer(self._body):
            if is_first and _is_name_of(part, stored):
                start = part.end() + 1
                self._body = self._body[:start] + sql_type + self._body[start:].removeprefix(stored.sql_type)
                break
            depth += (part[0] == "(") - (part[0] == ")")
            is_first = depth == 1 and part[0] in ("(", ",")
        self._alter(alter)

    def _is_constrained(self, column: Column) -> bool:
        names = f"select unnest(constraint_column_names) from duckdb_constraints() where {self._where}"
        found = self._connection.query(f"{names} and constraint_type <> 'NOT NULL'")
        return column.name.lower() in (name.lower() for (name,) in found)

    def rename(self, column: Column, name: str | None, alter: Callable[[Relation], None]) -> None:
        """Rename a column, in its indexes too. With no name it is dropped, and its indexes with it."""
        if not self._indexes:
            alter(self._table)
            return

        def renamed(part: re.Match[str]) -> str:
            return Relation.quoted(name or "") if _is_name_of(part, column) else part[0]

        edited = [(head, _PART.sub(renamed, keys), keys) for head, keys in self._indexes]
        self._indexes = [(head, keys) for head, keys, before in edited if name or keys == before]
        self._alter(alter)

    def _alter(self, alter: Callable[[Relation], None]) -> None:
        connection, table = self._connection, self._table.replace(type="table")
        with connection.atomically():
            rows = connection.staging_relation(table)
            connection.execute(f"create table {rows.render()} as select * from {table.render()}")
            self._remake(table, rows, alter)

    def _remake(self, new: Relation, rows: Relation, alter: Callable[[Relation], None] | None = None) -> None:
        """Create `new` and move `rows` into it. `alter` is applied to `rows`, and to `new` while that is empty."""
        connection, name = self._connection, new.render()
        comments = connection.query(
            f"select null, comment from duckdb_tables() where {self._where} and comment is not null\n"
            f"union all select column_name, comment from duckdb_columns() where {self._where} and comment is not null"
        )
        has_triggers = connection.query("select 1 from duckdb_functions() where function_name = 'duckdb_triggers'")
        triggers = connection.query(f"select sql from duckdb_triggers() where {self._where}") if has_triggers else []
        if alter:
            connection.drop(new)
        connection.execute(f"create table {name}{self._body}")
        described = {Column(column, ""): text for column, text in comments if column}
        connection.comment_on(new, next((text for column, text in comments if not column), None), described)
        if alter:
            alter(rows)
            if connection.catalog.columns(rows) != connection.catalog.columns(new):
                alter(new)
        connection.execute(f"insert into {name} select * from {rows.render()}")
        connection.drop(rows)
        for sql in (*(head + name + keys for head, keys in self._indexes), *(sql for (sql,) in triggers if alter)):
            connection.execute(sql)
