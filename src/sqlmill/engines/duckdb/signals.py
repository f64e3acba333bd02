"""Knowing that a DuckDB table has not changed. It keeps no record of writes, so the rows are hashed."""

from __future__ import annotations

import re
import threading
from typing import NamedTuple

from sqlmill.engines.database import Database
from sqlmill.engines.driver import Row
from sqlmill.engines.duckdb import DuckDB
from sqlmill.engines.signals import Name, Signals, Stored

_SECONDS_A_VALUE = 1e-8
_VIEW_HEAD = re.compile(r'CREATE (?:"(?:[^"]|"")*"|[^"])*? AS ')
_LISTING = """select * from (
  select database_name, schema_name, table_name as name, sql, estimated_size, comment from duckdb_tables()
  union all select database_name, schema_name, view_name, sql, null, comment from duckdb_views() where not internal
) left join (
  select database_name, schema_name, table_name as name, list(sql order by sql) from duckdb_indexes() group by all
) using (database_name, schema_name, name)
join (select database_name, type = 'duckdb' and not internal from duckdb_databases()) using (database_name)"""
_SETTINGS = """select version(), (select list(value order by name) from duckdb_settings() where regexp_matches(name,
    '(?i)^(timezone|calendar|default_(collation|order|null_order)|integer_division|ieee_floating_point_ops|search_path)$')),
  (select list([type_name, logical_type, labels::varchar] order by database_name, schema_name, type_name)
    from duckdb_types() where not internal)"""
_UNSURE = """select distinct lower(function_name), function_name in ('nextval', 'setval') from duckdb_functions()
where not internal or (stability = 'VOLATILE' and function_name <> 'error')
  or regexp_matches(function_name, '^(current_|pg_|txid_|getvariable$|getenv$|in_search_path$|format_type$)')"""


class _Listed(NamedTuple):
    database: str
    schema: str
    name: str
    sql: str
    rows: int | None  # None for a view
    comment: str | None
    indexes: list[str] | None
    is_own: bool  # DuckDB itself stores it, for longer than a session

    def is_named(self, name: Name) -> bool:
        database, schema = self.database.lower(), self.schema.lower()
        return name[:-1] in ((), (schema,), (database,), (database, schema))


class DuckDBSignals(Signals):
    engine: DuckDB
    has_other_writers = False  # a run has its files locked
    contents_cost = 3

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        # DuckDB reads its whole catalog to answer for one relation, so one listing serves all.
        self._listed: dict[str, list[_Listed]] | None = None
        self._stale: set[str] = set()
        self._listing = threading.Lock()

    def forget(self, identifier: str | None) -> None:
        with self._listing:
            if identifier is None:
                self._listed = None
            else:
                self._stale.add(identifier)

    def _named(self, identifier: str) -> list[_Listed]:
        with self._listing:
            if self._listed is None:
                self._listed, self._stale = self._list(""), set()
            elif identifier in self._stale:
                found = self._list(f" where lower(name) in ({', '.join(map(self.engine.dialect.text, self._stale))})")
                self._listed |= {name: found.get(name, []) for name in self._stale}
                self._stale = set()
            return self._listed.get(identifier, [])

    def _list(self, where: str) -> dict[str, list[_Listed]]:
        found: dict[str, list[_Listed]] = {}
        for each in map(_Listed._make, self.query(_LISTING + where)):
            found.setdefault(each.name.lower(), []).append(each)
        return found

    def find(self, name: Name) -> Stored | None:
        if not (found := [each for each in self._named(name[-1]) if each.is_named(name)]):
            return None
        listed = found[0]
        whole = ".".join(map(self.engine.relation.quoted, listed[:3]))
        if len(found) > 1:
            return Stored(name=whole, columns=[], doubt="is the name of several relations")
        columns = [(row[0], row[1]) for row in self.query(f"describe select * from {whole}")]
        return Stored(
            name=whole,
            columns=columns,
            query=_VIEW_HEAD.sub("", listed.sql, 1) if listed.rows is None and listed.is_own else None,
            reading=listed.sql if "COLLATE" in listed.sql else "",
            extras=repr((listed.sql, listed.comment, listed.indexes)),
            seconds=(listed.rows or 0) * len(columns) * _SECONDS_A_VALUE,
            doubt=None if listed.is_own else "has rows that are kept elsewhere",
        )

    def version(self, table: Stored) -> object:
        # rowid is read in parallel, but deleted rows leave gaps in it, which a checkpoint may close.
        if not any(name.lower() == "rowid" for name, _ in table.columns):
            *found, has_gaps = self._placed_hashes(table, "rowid")
            if not has_gaps:
                return found
        return list(self._placed_hashes(table, "row_number() over ()")[:-1])

    def _placed_hashes(self, table: Stored, place: str) -> Row:
        number = self.engine.dialect.row_hash(
            [(self.engine.relation.quoted(name), kind) for name, kind in table.columns]
        )
        part = "cast(number >> 40 as bigint)"
        return self.query(
            f"select count(*), sum(number), sum({part} * place) - min(place) * sum({part}),\n"
            f"  max(place) - min(place) >= count(*)\n"
            f"from (select {number} as number, {place} as place from {table.name})"
        )[0]

    def settings(self) -> object:
        profile = self.engine.profile
        named = {**profile.settings, **(profile.config_options or {})}
        secrets = profile.credentials()
        return self.query(_SETTINGS), {key: value for key, value in named.items() if value not in secrets}

    def unsure_functions(self) -> dict[str, bool]:
        return dict(self.query(_UNSURE))
