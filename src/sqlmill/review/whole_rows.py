"""Two relations compared without a key: by how often each whole row occurs on each side."""

from __future__ import annotations

from sqlmill.engines.connection import Connection
from sqlmill.review.columns import Pair, Side, plain
from sqlmill.review.report import Table, Value

_COLUMNS_PER_QUERY = 25  # each multiplies the rows that differ


class WholeRows:
    def __init__(self, connection: Connection, before: Side, after: Side, pairs: list[Pair]) -> None:
        self._connection, self._sides, self._pairs = connection, (before, after), pairs
        dialect = self._dialect = connection.engine.dialect
        names = self._names = {pair: f"c{number}" for number, pair in enumerate(pairs)}
        old = ", ".join(f"{pair.old(dialect, 't')} as {name}" for pair, name in names.items())
        new = ", ".join(f"{pair.new(dialect, 't')} as {name}" for pair, name in names.items())
        grouped = [pair.grouped(dialect, f"u.{name}") for pair, name in names.items()]
        kept = [f"{'min' * (pair.family == 'float')}(u.{name}) as {name}" for pair, name in names.items()]
        # Each row that differs, with how many more of it the new side has.
        self._surplus = (
            f"(select {', '.join(kept)}, sum(weight) as surplus from (\n"
            f"select {old}, -1 as weight from {before.source} as t\n"
            f"union all select {new}, 1 as weight from {after.source} as t\n"
            f") as u group by {', '.join(grouped)} having sum(weight) <> 0) as g"
        )

    def count_added(self) -> int:
        return int(self._connection.query(f"select sum(surplus) from {self._surplus} where surplus > 0")[0][0] or 0)

    def count_new_values(self) -> dict[str, int]:
        """For each column, how many of its values the old side has no equal for, if each old value serves once."""
        pairs, names = self._pairs, self._names
        if len(pairs) > _COLUMNS_PER_QUERY:
            parts = (pairs[start : start + _COLUMNS_PER_QUERY] for start in range(0, len(pairs), _COLUMNS_PER_QUERY))
            found = (WholeRows(self._connection, *self._sides, part).count_new_values() for part in parts)
            return {name: count for counts in found for name, count in counts.items()}
        places = " union all ".join(f"select {place} as place" for place in range(len(pairs)))
        values = ", ".join(
            f"case when place = {place} then {pair.grouped(self._dialect, f'g.{name}')} end as {name}"
            for place, (pair, name) in enumerate(names.items())
        )
        cells = f"select place, surplus, {values} from {self._surplus} cross join ({places}) as p"
        tally = f"select place, sum(surplus) as n from ({cells}) as v group by place, {', '.join(names.values())}"
        rows = self._connection.query(f"select place, sum(n) from ({tally}) as s where n > 0 group by place")
        counts = {int(place): int(count) for place, count in rows}
        return {pair.after.name: counts.get(place, 0) for place, pair in enumerate(pairs)}

    def first_rows(self, sign: str, limit: int) -> Table:
        """Those that were added if the sign is >, and removed if it is <."""
        rows = self._fetch(f"where surplus {sign} 0 order by {', '.join(self._names.values())}", limit)
        return Table([pair.after.name for pair in self._pairs], [values for _, values in rows])

    def side_by_side(self, key: list[str], limit: int) -> Table:
        """Removed and added rows, with those that share the key together. The first column says which each is."""
        by_name = {pair.after.name: name for pair, name in self._names.items()}
        first = [by_name[name] for name in key] or [*self._names.values()]
        order = [*first, "surplus", *(name for name in self._names.values() if name not in first)]
        rows: list[list[Value]] = [
            ["added" if surplus > 0 else "removed", *values]
            for surplus, values in self._fetch(f"order by {', '.join(order)}", limit)
            for _ in range(min(abs(surplus), limit))
        ]
        return Table(["change", *by_name], rows[:limit])

    def _fetch(self, clauses: str, limit: int) -> list[tuple[int, list[Value]]]:
        values = (f"{pair.shown(self._dialect, f'g.{name}')} as shown_{name}" for pair, name in self._names.items())
        select = f"select surplus, {', '.join(values)} from {self._surplus} {clauses}"
        rows = self._connection.query(self._dialect.limit(select, limit))
        return [(int(surplus), list(map(plain, row))) for surplus, *row in rows]
