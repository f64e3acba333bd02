"""Which columns each name in a query is computed from. It goes by names alone, so it may find too many."""

from __future__ import annotations

from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sqlmill.graph.walking import reachable


class Origins(NamedTuple):
    aliases: dict[str, set[str]]  # each name that the query gives to an expression, and the columns in that
    tables: list[str]  # those that it reads from the database, as SQL

    @property
    def names(self) -> set[str]:
        """The columns that the query names, or that it computes."""
        return set(self.aliases).union(*self.aliases.values())

    def of(self, column: str) -> set[str]:
        """The names that a column's value comes from, its own too if it is passed on as it is. A constant has none."""
        name = column.lower()
        return set(reachable(self.aliases.get(name, [name]), lambda each: self.aliases.get(each, ())))


def column_origins(sql: str, dialect: str) -> Origins | None:
    """None if the SQL is not understood."""
    try:
        tree = sqlglot.parse_one(sql, dialect)
    except (SqlglotError, ValueError):
        return None
    aliases: dict[str, set[str]] = {}
    for alias in tree.find_all(exp.Alias):
        aliases.setdefault(alias.alias.lower(), set()).update(c.name.lower() for c in alias.find_all(exp.Column))
    ctes = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    tables = [
        table for table in tree.find_all(exp.Table) if table.name and (table.db or table.name.lower() not in ctes)
    ]
    return Origins(aliases, [".".join(part.sql(dialect) for part in table.parts) for table in tables])
