"""Two relations compared in the database. Only counts and a few examples leave it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sqlmill.builtins.incremental_sql import find_column
from sqlmill.engines.connection import Connection
from sqlmill.review.columns import Pair, Side, pair_up, plain, shown
from sqlmill.review.report import ChangedRow, ColumnDiff, Diff, Table
from sqlmill.review.whole_rows import WholeRows

COLUMNS_PER_QUERY = 200  # engines limit the length of a select list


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


class UniqueKey(NamedTuple):
    rows_before: int
    rows_after: int
    nullable: list[bool]  # which of its columns hold a null


def check_key(connection: Connection, before: Side, after: Side, key: list[Pair]) -> UniqueKey | None:
    """None if a value of the key repeats on either side."""
    rows, nullable = [], [False] * len(key)
    for side, value in ((before, Pair.old), (after, Pair.new)):
        parts = [value(pair, connection.engine.dialect, "t") for pair in key]
        named = ", ".join(f"{part} as k{number}" for number, part in enumerate(parts))
        groups = f"select {named}, count(*) as n from {side.source} as t group by {', '.join(parts)}"
        nulls = ", ".join(f"count(*) - count(k{number})" for number in range(len(key)))
        most, count, *counts = connection.query(f"select max(n), count(*), {nulls} from ({groups}) as g")[0]
        if (most or 0) > 1:
            return None
        rows.append(int(count))
        nullable = [known or bool(count) for known, count in zip(nullable, counts, strict=True)]
    return UniqueKey(rows[0], rows[1], nullable)


class _Comparison:
    def __init__(self, connection: Connection, before: Side, after: Side, examples: int) -> None:
        self.connection, self.dialect, self.examples = connection, connection.engine.dialect, examples
        self.before, self.after, self.pairs = before, after, pair_up(before.columns, after.columns)
        old_of = {pair.after.name: pair.before for pair in self.pairs}
        kept = [column.name for column in old_of.values()]
        columns = [
            ColumnDiff(new.name, old.sql_type if (old := old_of.get(new.name)) else None, new.sql_type)
            for new in after.columns
        ]
        columns += [ColumnDiff(old.name, old.sql_type, None) for old in before.columns if old.name not in kept]
        self.diff = Diff(
            rows_before=0,
            rows_after=0,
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
            if (checked := check_key(self.connection, self.before, self.after, key)) is None:
                self.diff.broken_keys.append([pair.after.name for pair in key])
                continue
            self._by_key(key, checked)
            return self.diff
        self._as_whole_rows()
        return self.diff

    def _old(self, pair: Pair, alias: str = "b") -> str:
        return pair.old(self.dialect, alias)

    def _new(self, pair: Pair, alias: str = "a") -> str:
        return pair.new(self.dialect, alias)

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

    def _by_key(self, key: list[Pair], checked: UniqueKey) -> None:
        diff, others = self.diff, [pair for pair in self.pairs if pair not in key]
        diff.rows_before, diff.rows_after, nullable = checked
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
        diff.added, diff.removed = diff.rows_after - matched, checked.rows_before - matched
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

    def _as_whole_rows(self) -> None:
        diff = self.diff
        diff.rows_before, diff.rows_after = (_count(self.connection, side) for side in (self.before, self.after))
        if not self.pairs:
            diff.added, diff.removed = diff.rows_after, diff.rows_before
            return
        rows = WholeRows(self.connection, self.before, self.after, self.pairs)
        diff.added = rows.count_added()
        diff.removed = diff.added + diff.rows_before - diff.rows_after
        if diff.added and diff.removed:
            # However the rows are paired, only those that the new side has more can account for a new value.
            counts, unpaired = rows.count_new_values(), max(0, diff.added - diff.removed)
            for column in diff.columns:
                column.at_least_changed = counts[column.name] - unpaired if column.name in counts else None
        if self.examples and diff.added:
            diff.added_rows = rows.first_rows(">", self.examples)
        if self.examples and diff.removed:
            diff.removed_rows = rows.first_rows("<", self.examples)


def _any_of(conditions: list[str]) -> str:
    """Nested by halves, since engines limit how deep an expression may be."""
    if len(conditions) < 2:
        return conditions[0] if conditions else "false"
    half = len(conditions) // 2
    return f"({_any_of(conditions[:half])} or {_any_of(conditions[half:])})"
