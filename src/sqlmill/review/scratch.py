"""A review's own schemas and folder, and the clearing away of those that a killed review left."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlmill.engines.connection import Connection
from sqlmill.engines.database import Database
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError

_SCHEMA = re.compile(r"sqlmill_review_([0-9a-f]{16})_\w+", re.I)
# With no lock to ask, another machine's review is taken for dead at this age.
_ABANDONED_SECONDS = 24 * 3600


def _prefix_of(token: str) -> str:
    return f"sqlmill_review_{token}_"


def _folder_of(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"sqlmill-review-{token}")


def _lock(folder: Path) -> sqlite3.Connection:
    """A file lock that ends with its process, however that ends, on every operating system."""
    lock = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    try:
        lock.execute("begin exclusive")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


class Scratch:
    def __init__(self) -> None:
        self._token = f"{int(time.time()):08x}{os.urandom(4).hex()}"
        self.prefix = _prefix_of(self._token)
        self.folder = _folder_of(self._token)
        self.folder.mkdir(mode=0o700)
        self._lock = _lock(self.folder)
        self._schemas: dict[tuple[str, ...], str] = {}
        self._claimant: Connection | None = None

    def close(self) -> None:
        self._lock.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def schema(self, database: Database, side: str, home: Relation) -> str:
        """One for each of a side's schemas, so that relations keep their own names, which SQL may use."""
        key = (side, *database.key(home)[:2])
        if key not in self._schemas:
            if self._claimant is None:  # a connection of its own, since the others may be replaced
                self._claimant = database.engine.connect()
                self._claimant.claim(self.prefix)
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
            for name in connection.list_schemas(database.engine.database):
                if name.lower().startswith(self.prefix):
                    connection.drop_schema(_named(database, name))

    def drop_abandoned(self, database: Database) -> int:
        """Returns how many schemas were dropped."""
        connection, dropped = database.connection(), 0
        by_token: dict[str, list[str]] = {}
        for name in connection.list_schemas(database.engine.database):
            if found := _SCHEMA.fullmatch(name):
                by_token.setdefault(found[1].lower(), []).append(name)
        for token, names in by_token.items():
            if self._is_abandoned(token, connection):
                with suppress(DatabaseError):  # they may be another user's
                    for name in names:
                        connection.drop_schema(_named(database, name))
                        dropped += 1
                    shutil.rmtree(_folder_of(token), ignore_errors=True)
        return dropped

    def _is_abandoned(self, token: str, connection: Connection) -> bool:
        if os.access(_folder_of(token) / "lock", os.W_OK):
            with suppress(sqlite3.Error), closing(_lock(_folder_of(token))):
                return True
            return False
        is_free = connection.claim(_prefix_of(token))
        return time.time() - int(token[:8], 16) > _ABANDONED_SECONDS if is_free is None else is_free


def _named(database: Database, schema: str) -> Relation:
    return database.engine.relation(database.engine.database, schema)
