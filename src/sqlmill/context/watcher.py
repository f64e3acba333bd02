"""The steps that any materialization takes, at which run/guards.py has its say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from sqlmill.graph.nodes import Json

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection
    from sqlmill.engines.relation import Relation


class Watcher:
    """This one checks nothing. It serves Jinja that is not part of a materialization."""

    only_adds = False  # some of the parents' rows are missing, so stored rows must stay as they are
    has_committed = False  # the rows that the materialization wrote

    def python_ran(self, sql: str) -> None:
        """A Python model has given its rows, which `sql` reads."""

    def writing(self) -> AbstractContextManager[None]:
        """Around the statement named `main`."""
        return nullcontext()

    def calling(self, name: str, method: Callable[..., object], args: Sequence[Any], kwargs: Json) -> object:
        """Call a method of a hosted adapter."""
        return method(*args, **kwargs)

    def written(self, relation: Relation, is_new: bool) -> None:
        """The relation is complete, and not yet committed. `is_new` says that it was made or replaced."""

    def commit(self, connection: Connection) -> None:
        connection.commit()


NO_WATCHER = Watcher()
