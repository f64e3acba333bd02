"""The thin layer over a database's client library: it sends text, fetches rows and translates errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from sqlmill.engines.engine import Engine
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.sql.reading import Read

Row = tuple[Any, ...]


class Response(Struct):
    message: str = "OK"
    rows_affected: int | None = None
    columns: list[str] = []
    rows: list[Row] = []
    details: Json = {}  # further fields of dbt's `adapter_response`, such as `query_id` or `bytes_billed`

    @classmethod
    def counted(cls, verb: str, count: int | None) -> Response:
        """For a statement that gives no rows. As in DB-API, a negative count means that there is none."""
        return cls(verb) if count is None or count < 0 else cls(f"{verb} {count}", count)

    @classmethod
    def fetched(cls, cursor: Any, limit: int | None) -> Response:
        """Up to `limit` of the rows of a DB-API cursor."""
        if not (description := cursor.description):
            return cls()
        rows = cursor.fetchall() if limit is None else cursor.fetchmany(limit) if limit else []
        return cls("OK", None, [column[0] for column in description], rows)


class DriverError(DatabaseError):
    """`code` is the engine's own for the fault. `is_absence` says that a table or schema was not found."""

    def __init__(self, message: str, offset: int | None = None, code: str = "", is_absence: bool = False) -> None:
        super().__init__(message)
        self.offset, self.code, self.is_absence = offset, code, is_absence


def offset_of(sql: str, line: int, column: int) -> int:
    """The place in a statement that an error names. Lines count from 1, and columns from 0."""
    return sum(len(text) + 1 for text in sql.split("\n")[: line - 1]) + column


class Driver(ABC):
    """One session with the database, for one thread."""

    errors: ClassVar[tuple[type[Exception], ...]] = ()  # what the client library raises
    in_transaction = False  # `send` sets it, if it can tell when a hook has begun or ended one
    cancelled = False
    has_changed_session = False  # on an `AutocommitConnection`, the session is then closed before the next node

    def __init__(self, engine: Engine, read_only: bool) -> None:
        self.engine, self.read_only = engine, read_only
        self.labels: Json = {}  # for its jobs, on an engine that has `labels_jobs`
        self.jobs: list[Json] = []  # on an engine that bills by the job, the `details` of each since a node took them
        with self.translating():
            self.open()

    @abstractmethod
    def open(self) -> None:
        """Connect. Under `read_only`, ask the database to refuse writes if it can."""

    @abstractmethod
    def send(self, sql: str, limit: int | None, config: Json) -> Response:
        """Run SQL, and fetch up to `limit` rows (None: all). `config` is that of the node which it is for."""

    def read(self, sql: str, parts: Sequence[Read], limit: int | None, config: Json) -> Response:
        """As `send`, under `read_only`. With `has_read_only_mode` it gets one statement, and must run no second."""
        return self.send(sql, limit, config)

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. It is called from another thread, and its errors are ignored."""

    def close(self) -> None:  # noqa: B027
        """End the session, unless the engine shares it."""

    @property
    def is_broken(self) -> bool:
        return False

    def syntax_error(self, sql: str) -> DatabaseError | None:
        """What the engine's own parser says against a query, which is not run. None: nothing, or no way to ask."""
        return None

    def syntax_errors(self, queries: Sequence[str]) -> list[DatabaseError | None]:
        return [self.syntax_error(sql) for sql in queries]

    def translate(self, error: Exception, sql: str) -> DriverError:
        return DriverError(str(error))

    @contextmanager
    def translating(self, sql: str = "") -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise self.translate(error, sql) from None
