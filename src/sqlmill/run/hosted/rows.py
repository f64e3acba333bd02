"""Checks of the rows that a hosted adapter is about to add to a table. They stop what it would get wrong."""

from __future__ import annotations

from sqlmill.builtins.contracts import is_enforced
from sqlmill.builtins.incremental_sql import find_column, key_parts
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.column_types import always_holds, family, fit_column, values_survive
from sqlmill.builtins.materializations.new_rows import duplicate_keys, outside_batch, shown_key
from sqlmill.context.event_time import between
from sqlmill.context.scope import Scope
from sqlmill.engines.column import Column
from sqlmill.engines.driver import Row
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError
from sqlmill.sql.scripts import as_last_cte

_NAME = "dbt_new_rows"


class NewRows:
    """They are read from the table in which the adapter has staged them, or else from the node's query."""

    def __init__(self, scope: Scope, staged: Relation | None = None) -> None:
        self.scope, self.staged, self.build = scope, staged, Build(scope, "table")
        self.target, self.catalog, self.dialect = self.build.target, scope.connection.catalog, scope.dialect
        self.name = staged.render() if staged else _NAME

    def query(self, select: str) -> list[Row]:
        """`select` reads the rows as `self.name`."""
        if self.staged is None:
            header = self.scope.settings.get("sql_header") or ""
            select = f"{header}\n{as_last_cte(self.scope.lookup('sql'), _NAME, self.dialect.name)}\n{select}"
        return self.scope.connection.query(select)

    def first(self, select: str) -> Row | None:
        return next(iter(self.query(self.dialect.limit(select, 1))), None)

    def columns(self) -> list[Column]:
        if self.staged:
            return self.catalog.columns(self.staged)
        if header := self.scope.settings.get("sql_header"):
            self.scope.connection.execute(header)
        return self.catalog.describe(self.scope.lookup("sql"))

    def check_keys(self, parts: list[str], must_be_unique: bool, stored: str | None) -> None:
        """`stored` are the rows with which the adapter will compare the keys by `=`, if any."""
        if not (must_be_unique or stored):
            return
        listed, names = ", ".join(parts), ", ".join(f"dbt_key_{number}" for number in range(len(parts)))
        named = ", ".join(f"{part} as dbt_key_{number}" for number, part in enumerate(parts))
        has_null = " or ".join(f"({part}) is null" for part in parts)
        if not (
            must_be_unique
            or self.staged
            or self.scope.connection.has_rows(f"select 1 as found from {stored} where {has_null}")
        ):
            return  # the query need not run again
        size = "count(*)" if must_be_unique else "1"
        keys = f"(select {size} as dbt_rows, {named} from {self.name} group by {listed}) as found"
        marks = " or ".join(f"dbt_key_{number} is null" for number in range(len(parts)))
        ((largest, nulls),) = self.query(f"select max(dbt_rows), max(case when {marks} then 1 else 0 end) from {keys}")
        if (largest or 0) > 1 and (found := self.first(f"select * from {keys} where dbt_rows > 1")):
            raise duplicate_keys(parts, found[0], found[1:])
        if not (nulls and stored):
            return
        sides = (
            f"select {named}, 1 as dbt_side from {self.name} where {has_null}\n"
            f"union all select {named}, 2 as dbt_side from {stored} where {has_null}"
        )
        if found := self.first(
            f"select {names} from ({sides}) as sides group by {names} having min(dbt_side) < max(dbt_side)"
        ):
            raise DataError(
                f"A new row and a stored one both have {shown_key(parts, found)}. The adapter does not match a null "
                "in a key, and would keep both. Nothing was written. Give the key a value in the query, as with "
                "coalesce, and in the stored rows."
            )

    def check_batch(self, extends: bool) -> None:
        config, batch = self.scope.settings, self.scope.batch
        if batch is None:
            return
        time, parts = config["event_time"], key_parts(config["unique_key"])
        if not parts:
            outside = f"{time} is null or not ({between(self.dialect, time, *batch.span)})"
            if found := self.first(f"select {time} from {self.name} where {outside}"):
                raise outside_batch(time, found[0])
        elif extends and batch.backfills_until:
            named = ", ".join(f"{part} as dbt_key_{number}" for number, part in enumerate(parts))
            same = " and ".join(f"earlier.dbt_key_{n} = later.dbt_key_{n}" for n in range(len(parts)))
            is_later = f"{self.dialect.moment(time)} >= {self.dialect.timestamp(str(batch.backfills_until))}"
            if found := self.first(
                f"select earlier.* from (select {named} from {self.name}) as earlier\n"
                f"join (select {named} from {self.target} where {is_later}) as later on {same}"
            ):
                raise DataError(
                    f"The stored row with {shown_key(parts, found)} is later than these dates, and the adapter would "
                    "put an older one in its place. Move --event-time-end past it."
                )

    def check_partitions(self) -> None:
        """The adapter is about to replace the partitions that a batch has rows for, which must be the batch."""
        config, batch, dialect = self.scope.settings, self.scope.batch, self.dialect
        assert batch is not None
        names = key_parts(config.get("partition_by") or config.get("partitioned_by") or [])
        texts = [dialect.cast(name, dialect.type_string()) for name in names]
        found = self.query(f"select distinct {', '.join(texts)} from {self.name}") if names else [()]
        tests = (
            [f"{text} is null" if value is None else f"{text} = {dialect.text(value)}" for text, value in each]
            for each in (zip(texts, row, strict=True) for row in found)
        )
        replaced = " or ".join(f"({' and '.join(each) or '1 = 1'})" for each in tests) or "1 = 0"
        inside = between(dialect, config["event_time"], *batch.span)
        for kept, met, harm in (
            (inside, replaced, "hold stored rows of other batches too, which would be lost"),
            (replaced, inside, "do not hold all of its stored rows, so some old ones would stay"),
        ):
            others = f"({met}) and case when {kept} then 0 else 1 end = 1"
            if self.scope.connection.has_rows(f"select 1 as found from {self.target} where {others}"):
                raise DataError(
                    f"The adapter replaces the partitions that this batch has rows for. They {harm}. Nothing was "
                    f"written. Use --full-refresh, with one partition for each {config['batch_size']}."
                )

    def has_stored_batch(self) -> bool:
        assert self.scope.batch is not None
        inside = between(self.dialect, self.scope.settings["event_time"], *self.scope.batch.span)
        return self.scope.connection.has_rows(f"select 1 as found from {self.target} where {inside}")

    def lacks_stored_rows(self) -> bool:
        """Whether the source has lost rows of this batch since they were stored."""
        assert self.scope.batch is not None
        time = self.scope.settings["event_time"]
        stored = f"from {self.target} where {between(self.dialect, time, *self.scope.batch.span)}"
        if not (count := self.scope.connection.query(f"select count(*) {stored}")[0][0]):
            return False
        is_no_later = f"{time} <= (select max({time}) {stored})"
        return bool(self.query(f"select count(*) from {self.name} where {is_no_later}")[0][0] < count)

    def narrows(self, stored: Column, incoming: Column) -> bool:
        """Whether giving a stored column the new type could change its values."""
        if always_holds(incoming, stored) and family(stored) == family(incoming):
            return False
        return family(stored) == family(incoming) or not values_survive(self.build, self.target, stored, incoming)

    def keeps_stored_values(self, stored: Column, other: Column) -> bool:
        """Whether they are the same in a column of another type."""
        nulls = f"select 1 as found from {self.target} where {stored.quoted} is null"
        if stored.takes_nulls and not other.takes_nulls and self.scope.connection.has_rows(nulls):
            return False
        return always_holds(other, stored) or values_survive(self.build, self.target, stored, other)

    def _refuse_nulls(self, stored: Column) -> None:
        """A database whose types say so may store a zero or an empty text instead."""
        is_snapshot = self.scope.settings["materialized"] == "snapshot"
        is_new = " and dbt_change_type = 'insert'" if self.staged and is_snapshot else ""
        if self.first(f"select 1 as found from {self.name} where {stored.quoted} is null{is_new}"):
            raise DataError(
                f"The column {stored.name} is stored as {stored.sql_type}, which cannot hold the new rows' nulls. "
                "Nothing was written. Give them a value in the query, or alter the table."
            )

    def fit(self, stored: list[Column], incoming: list[Column]) -> None:
        """Widen the columns that would change a new value. Without a staged table, stop instead."""
        if is_enforced(self.scope):  # the contract, not the query, says what the types are
            promised = self.scope.lookup("model")["columns"].values()
            typed = [self.scope.engine.column.from_description(c["name"], c.get("data_type", "")) for c in promised]
            incoming = [find_column(typed, column.name) or column for column in incoming]
        for old in stored:
            if (new := find_column(incoming, old.name)) and new.takes_nulls and not old.takes_nulls:
                self._refuse_nulls(old)
            if new is None or always_holds(old, new):
                continue
            if self.staged:
                fit_column(self.build, old, new, self.staged, follow_model=False)
                continue
            rows = Relation()
            rows.external = f"(\n{self.scope.lookup('sql')}\n) as {_NAME}"
            if not values_survive(self.build, rows, new, old, exactly=False):
                raise DataError(
                    f"The column {old.name} is stored as {old.sql_type}, which would change the new {new.sql_type} "
                    "values. Nothing was written. Cast the column in the query, or alter the table."
                )
