"""Two relations compared in the database. Only counts and a few examples leave it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.review.columns import Pair, plain, shown
from sqlmill.review.report import ChangedRow, ColumnDiff, Diff, Table

COLUMNS_PER_QUERY = 200  # engines limit the length of a select list


class Side(NamedTuple):
    source: str  # what may follow `from` and take an alias: a name, or a query in brackets
    columns: list[Column]


def compare(
    connection: Connection, before: Side | None, after: Side, keys: Sequence[Sequence[str]] = (), examples: int = 0
) -> Diff:
    """`keys` are tried in order, and the first that is unique on both sides matches the rows."""
    if before is None:
        count = _count(connection, after)
        columns = [ColumnDiff(column.name, None, column.sql_type) for column in after.columns]
        diff = Diff(rows_before=None, rows_after=count, added=count, columns=columns)
        if examples and count:
            diff.added_rows = first_rows(connection, after, "", examples)
        return diff
    return _Comparison(connection, before, after, examples).run(keys)


def _count(connection: Connection, side: Side) -> int:
    return int(connection.query(f"select count(*) from {side.source} as t")[0][0])


def first_rows(connection: Connection, side: Side, clauses: str, limit: int) -> Table:
    """`clauses` know the side as `t`."""
    dialect = connection.engine.dialect
    values = ", ".join(shown(dialect, f"t.{column.quoted}", column) for column in side.columns)
    rows = connection.query(dialect.limit(f"select {values} from {side.source} as t {clauses}", limit))
    return Table([column.name for column in side.columns], [list(map(plain, row)) for row in rows])


def _pair_up(before: list[Column], after: list[Column]) -> list[Pair]:
    """By name. One that differs only in case is the same column if no other claims it."""
    exact = {column.name: column for column in before}
    named = {column.name for column in after}
    spare = {column.name.lower(): column for column in before if column.name not in named}
    return [Pair(old, new) for new in after if (old := exact.get(new.name) or spare.pop(new.name.lower(), None))]


class _Comparison:
    def __init__(self, connection: Connection, before: Side, after: Side, examples: int) -> None:
        self.connection, self.dialect, self.examples = connection, connection.engine.dialect, examples
        self.before, self.after, self.pairs = before, after, _pair_up(before.columns, after.columns)
        old_of = {pair.after.name: pair.before for pair in self.pairs}
        kept = [column.name for column in old_of.values()]
        columns = [
            ColumnDiff(new.name, old.sql_type if (old := old_of.get(new.name)) else None, new.sql_type)
            for new in after.columns
        ]
        columns += [ColumnDiff(old.name, old.sql_type, None) for old in before.columns if old.name not in kept]
        self.rows_before = _count(connection, before)
        self.diff = Diff(
            rows_before=self.rows_before,
            rows_after=_count(connection, after),
            columns=columns,
            reordered=kept != [old.name for old in before.columns if old.name in kept],
        )

    def run(self, keys: Sequence[Sequence[str]]) -> Diff:
        by_name = {pair.after.name: pair for pair in self.pairs}
        shared = [pair.after for pair in self.pairs]
        for names in keys:
            key = [by_name[column.name] for name in names if (column := find_column(shared, name))]
            if not key or len(key) < len(names) or [pair.after.name for pair in key] in self.diff.broken_keys:
                continue
            if (nullable := self._check_key(key)) is None:
                self.diff.broken_keys.append([pair.after.name for pair in key])
                continue
            self._by_key(key, nullable)
            return self.diff
        self._as_multisets()
        return self.diff

    def _old(self, pair: Pair, alias: str = "b") -> str:
        return pair.aligned(self.dialect, f"{alias}.{pair.before.quoted}", pair.before)

    def _new(self, pair: Pair, alias: str = "a") -> str:
        return pair.aligned(self.dialect, f"{alias}.{pair.after.quoted}", pair.after)

    def _check_key(self, key: list[Pair]) -> list[bool] | None:
        """Which of its columns hold a null, or None if a value of the key repeats."""
        nullable = [False] * len(key)
        for side, value in ((self.before, self._old), (self.after, self._new)):
            parts = [value(pair, "t") for pair in key]
            named = ", ".join(f"{part} as k{number}" for number, part in enumerate(parts))
            groups = f"select {named}, count(*) as n from {side.source} as t group by {', '.join(parts)}"
            nulls = ", ".join(f"count(*) - count(k{number})" for number in range(len(key)))
            most, *counts = self.connection.query(f"select max(n), {nulls} from ({groups}) as g")[0]
            if (most or 0) > 1:
                return None
            nullable = [known or bool(count) for known, count in zip(nullable, counts, strict=True)]
        return nullable

    def _match(self, key: list[Pair], nullable: list[bool], old: str, new: str) -> str:
        def equal(pair: Pair, has_nulls: bool) -> str:
            before, after = self._old(pair, old), self._new(pair, new)
            if not has_nulls:
                return f"{before} = {after}"
            # The type is only what rows are hashed by, so any that both sides fit will do.
            wide = {"exact": self.dialect.type_double(), "timestamp": self.dialect.type_timestamp()}
            return self.dialect.keys_match(before, after, wide.get(pair.family, self.dialect.type_string()))

        return " and ".join(map(equal, key, nullable))

    def _differs(self, pair: Pair) -> str:
        return f"not {pair.same(self.dialect, self._old(pair), self._new(pair))}"

    def _by_key(self, key: list[Pair], nullable: list[bool]) -> None:
        diff, others = self.diff, [pair for pair in self.pairs if pair not in key]
        diff.key = [pair.after.name for pair in key]
        joined = f"{self.before.source} as b join {self.after.source} as a on {self._match(key, nullable, 'b', 'a')}"
        counts: list[int] = []
        for start in range(0, len(others) or 1, COLUMNS_PER_QUERY):
            conditions = list(map(self._differs, others[start : start + COLUMNS_PER_QUERY]))
            if not start:
                conditions = ["true", _any_of(list(map(self._differs, others))), *conditions]
            tallies = ", ".join(f"count(case when {condition} then 1 end)" for condition in conditions)
            counts += self.connection.query(f"select {tallies} from {joined}")[0]
        matched, diff.changed, *by_column = counts
        diff.added, diff.removed = diff.rows_after - matched, self.rows_before - matched
        changed = dict.fromkeys(diff.key, 0) | {p.after.name: n for p, n in zip(others, by_column, strict=True)}
        for column in diff.columns:
            column.changed = changed.get(column.name) if column.type_after else None
        if not self.examples:
            return
        if diff.changed:
            diff.changed_rows = self._changed_rows(key, [p for p in others if changed[p.after.name]], joined)
        if diff.added:
            absent = f"select 1 from {self.before.source} as b where {self._match(key, nullable, 'b', 't')}"
            clauses = f"where not exists ({absent}) order by {', '.join(self._new(pair, 't') for pair in key)}"
            diff.added_rows = first_rows(self.connection, self.after, clauses, self.examples)
        if diff.removed:
            absent = f"select 1 from {self.after.source} as a where {self._match(key, nullable, 't', 'a')}"
            clauses = f"where not exists ({absent}) order by {', '.join(self._old(pair, 't') for pair in key)}"
            diff.removed_rows = first_rows(self.connection, self.before, clauses, self.examples)

    def _changed_rows(self, key: list[Pair], changed: list[Pair], joined: str) -> list[ChangedRow]:
        changed = changed[:COLUMNS_PER_QUERY]
        values = [shown(self.dialect, f"a.{pair.after.quoted}", pair.after) for pair in key]
        for pair in changed:
            values += [
                self._differs(pair),
                shown(self.dialect, f"b.{pair.before.quoted}", pair.before),
                shown(self.dialect, f"a.{pair.after.quoted}", pair.after),
            ]
        select = (
            f"select {', '.join(values)} from {joined} where {_any_of(list(map(self._differs, changed)))}\n"
            f"order by {', '.join(map(self._new, key))}"
        )
        rows = self.connection.query(self.dialect.limit(select, self.examples))
        return [
            ChangedRow(
                list(map(plain, row[: len(key)])),
                {
                    pair.after.name: (plain(row[at + 1]), plain(row[at + 2]))
                    for pair, at in zip(changed, range(len(key), len(row), 3), strict=True)
                    if row[at]
                },
            )
            for row in rows
        ]

    def _as_multisets(self) -> None:
        diff, dialect, pairs = self.diff, self.dialect, self.pairs
        if not pairs:
            diff.added, diff.removed = diff.rows_after, self.rows_before
            return
        names = [f"c{number}" for number in range(len(pairs))]
        old, new = (
            ", ".join(f"{value(pair, 't')} as {name}" for pair, name in zip(pairs, names, strict=True))
            for value in (self._old, self._new)
        )
        grouped = [pair.grouped(dialect, f"u.{name}") for pair, name in zip(pairs, names, strict=True)]
        kept = [f"{'min' * (p.family == 'float')}(u.{name}) as {name}" for p, name in zip(pairs, names, strict=True)]
        surplus = (
            f"(select {', '.join(kept)}, sum(weight) as surplus from (\n"
            f"select {old}, -1 as weight from {self.before.source} as t\n"
            f"union all select {new}, 1 as weight from {self.after.source} as t\n"
            f") as u group by {', '.join(grouped)} having sum(weight) <> 0) as g"
        )
        added = self.connection.query(f"select sum(surplus) from {surplus} where surplus > 0")[0][0]
        diff.added = int(added or 0)
        diff.removed = diff.added + self.rows_before - diff.rows_after
        if self.examples and diff.added:
            diff.added_rows = self._surplus_rows(surplus, names, ">")
        if self.examples and diff.removed:
            diff.removed_rows = self._surplus_rows(surplus, names, "<")

    def _surplus_rows(self, surplus: str, names: list[str], sign: str) -> Table:
        values = (pair.shown(self.dialect, f"g.{name}") for pair, name in zip(self.pairs, names, strict=True))
        order = ", ".join(f"g.{name}" for name in names)
        select = f"select {', '.join(values)} from {surplus} where surplus {sign} 0 order by {order}"
        rows = self.connection.query(self.dialect.limit(select, self.examples))
        return Table([pair.after.name for pair in self.pairs], [list(map(plain, row)) for row in rows])


def _any_of(conditions: list[str]) -> str:
    """Nested by halves, since engines limit how deep an expression may be."""
    if len(conditions) < 2:
        return conditions[0] if conditions else "false"
    half = len(conditions) // 2
    return f"({_any_of(conditions[:half])} or {_any_of(conditions[half:])})"
