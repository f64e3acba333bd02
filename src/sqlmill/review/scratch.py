"""A review's own schemas and folder, and the clearing away of those that a killed review left."""

from __future__ import annotations

import re
from contextlib import closing, suppress

from sqlmill.engines.connection import Connection
from sqlmill.engines.database import Database
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import Run
from sqlmill.errors import DatabaseError

_SCHEMA = re.compile(r"sqlmill_review_([0-9a-f]{16})_\w+", re.I)


def _prefix_of(token: str) -> str:
    return f"sqlmill_review_{token}_"


class Scratch:
    def __init__(self) -> None:
        self._run = Run("review")
        self._run.hold()
        self.prefix, self.folder = _prefix_of(self._run.token), self._run.folder(self._run.token)
        self._schemas: dict[tuple[str, ...], str] = {}
        self._claimant: Connection | None = None

    def close(self) -> None:
        self._run.close()

    def schema(self, database: Database, side: str, usual: Relation) -> str:
        """One for each of a side's schemas, so that relations keep their own names, which SQL may use."""
        key = (side, *database.key(usual)[:2])
        if key not in self._schemas:
            if self._claimant is None:  # a connection of its own, since the others may be replaced
                self._claimant = database.private_connection()
                self._claimant.try_lock(self.prefix)
            name = self._schemas[key] = f"{self.prefix}{side}{len(self._schemas)}"
            database.connection().create_schema(_named(database, name))
            database.schema_created(_named(database, name))
        return self._schemas[key]

    def drop_schemas(self, database: Database) -> None:
        if self._claimant is None:
            return
        database.cancel()  # whatever other threads are still running holds locks
        database.cancelled = False
        database.finish_work(succeeded=False)
        with closing(self._claimant):
            connection = database.connection()
            for name in connection.catalog.list_schemas(database.engine.database):
                if name.lower().startswith(self.prefix):
                    connection.drop_schema(_named(database, name))

    def drop_abandoned(self, database: Database) -> int:
        """Returns how many schemas were dropped."""
        connection, dropped = database.connection(), 0
        by_token: dict[str, list[str]] = {}
        for name in connection.catalog.list_schemas(database.engine.database):
            if found := _SCHEMA.fullmatch(name):
                by_token.setdefault(found[1].lower(), []).append(name)
        for token, names in by_token.items():
            if self._run.has_ended(token, lambda token: connection.try_lock(_prefix_of(token))):
                with suppress(DatabaseError):  # they may be another user's
                    for name in names:
                        connection.drop_schema(_named(database, name))
                        dropped += 1
                    self._run.remove_folder(token)
        return dropped


def _named(database: Database, schema: str) -> Relation:
    return database.engine.relation(database.engine.database, schema)
