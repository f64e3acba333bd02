"""One moment for both sides, so that a column such as `now()` is no difference between them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import compress
from typing import Self

from sqlglot import tokenize
from sqlglot.errors import TokenError

from sqlmill.context.functions import Modules
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.results import now
from sqlmill.review.columns import family_of
from sqlmill.review.guard import GuardedDatabase

_KEYWORDS = frozenset({"current_timestamp", "localtimestamp", "current_time", "localtime"})
_FUNCTIONS = _KEYWORDS | {
    *("now", "get_current_timestamp", "current_localtimestamp", "current_datetime", "getdate"),
    *("transaction_timestamp", "statement_timestamp", "clock_timestamp"),
}


def clock_calls(sql: str, dialect: str) -> Iterator[tuple[int, int]]:
    """Where each call that reads the time of day starts and ends."""
    lower = sql.lower()
    if not any(name in lower for name in _FUNCTIONS):
        return
    try:
        tokens = tokenize(sql, dialect)
    except TokenError:
        return
    words = [sql[token.start : token.end + 1].lower() for token in tokens]  # with their quotes, if any
    for at, word in enumerate(words):
        if word not in _FUNCTIONS or words[at - 1] in (".", "as"):
            continue
        after = words[at + 1 : at + 4]
        if after[:2] == ["(", ")"]:
            yield tokens[at].start, tokens[at + 2].end + 1
        elif after[::2] == ["(", ")"] and after[1].isdigit():
            yield tokens[at].start, tokens[at + 3].end + 1
        elif word in _KEYWORDS and after[:1] != ["("]:
            yield tokens[at].start, tokens[at].end + 1


def pinned_modules(moment: datetime) -> dict[str, object]:
    """Have `modules.datetime.datetime.now()` give the review's start, as `run_started_at` does."""

    class Pinned(datetime):
        @classmethod
        def now(cls, tz: tzinfo | None = None) -> Self:
            return cls.fromtimestamp(moment.timestamp(), tz)

        @classmethod
        def utcnow(cls) -> Self:
            return cls.now(UTC).replace(tzinfo=None)

        @classmethod
        def today(cls) -> Self:
            return cls.now()

    modules = Modules(lambda: None)
    return {**modules, "datetime": modules["datetime"] | {"datetime": Pinned}}


class Clock:
    def __init__(self, database: GuardedDatabase) -> None:
        self._database, self.started_at = database, now()
        self._moments: list[str] = []  # threads may each ask; the first answer serves all
        self._constants: dict[str, str] = {}

    def pin(self, sql: str) -> str:
        """The SQL with a constant of the same type for each call."""
        for start, end in reversed(list(clock_calls(sql, self._database.engine.dialect.name))):
            sql = sql[:start] + self._constant(sql[start:end].lower()) + sql[end:]
        return sql

    def columns_of(self, table: Relation, columns: list[Column]) -> list[Column]:
        """Those of a table's columns whose latest value is this moment."""
        timestamps = [column for column in columns if family_of(column) == "timestamp"]
        if not (self._moments and timestamps):
            return []
        cast = self._database.engine.dialect.cast
        tests = ", ".join(f"max({each.quoted}) = {cast(self._moments[0], each.sql_type)}" for each in timestamps)
        return list(compress(timestamps, self._database.connection().query(f"select {tests} from {table}")[0]))

    def _constant(self, call: str) -> str:
        if call not in self._constants:
            connection, dialect = self._database.connection(), self._database.engine.dialect
            constant = call
            with suppress(DatabaseError):  # the engine has no such function, which the build will say
                if not self._moments:
                    text = connection.query(f"select {dialect.cast('current_timestamp', dialect.type_string())}")[0][0]
                    self._moments.append(dialect.cast(dialect.text(text), self._type_of("current_timestamp")))
                typed = dialect.cast(self._moments[0], self._type_of(call))
                self._type_of(typed)
                constant = typed
            self._constants[call] = constant
        return self._constants[call]

    def _type_of(self, value: str) -> str:
        return self._database.connection().catalog.describe(f"select {value} as moment")[0].sql_type
