"""What sqlmill knows about a kind of database without connecting to one."""

from __future__ import annotations

import shlex
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from msgspec import structs

from sqlmill.engines.capabilities import Capabilities
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import Ddl
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.profile import Profile
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import Run
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json, Source
from sqlmill.project.profile import Target

Key = tuple[str, str, str]
T = TypeVar("T")
# Gives what an earlier command made from the same inputs, or else makes it and keeps it.
Remember = Callable[[list[str], Callable[[], object]], object]


class Engine:
    """One target's database. A subclass's module imports no driver, so that `parse` and `ls` never load one."""

    profile_type: ClassVar[str]  # a profile's `type`
    parents: ClassVar[tuple[str, ...]] = ()  # the types whose macros serve this one too, nearest first
    profile_class: ClassVar[type[Profile]]
    connection_class: str  # as `module:Class`, which `Database` imports when it first connects
    adapter_class: ClassVar[str] = ""  # likewise, if its `adapter` has methods of its own
    checks_class: ClassVar[str | None] = None  # likewise, for the guards when its dbt adapter is hosted
    signals_class: ClassVar[str | None] = None  # likewise, if it can show that a table has not changed
    capabilities = Capabilities()
    dialect: ClassVar[Dialect] = Dialect()
    ddl: ClassVar[type[Ddl]] = Ddl
    relation: ClassVar[type[Relation]] = Relation
    column: ClassVar[type[Column]] = Column
    # What to install for the driver, if it does not come with the engine.
    requirement: str | None = None
    starter_profile: ClassVar[tuple[str, ...]] = ()  # the lines that `init` writes under the target
    config_aliases: ClassVar[dict[str, str]] = {}  # this engine's own names for dbt's configs
    ignores_case: ClassVar[bool] = False  # even in a quoted name

    remark = ""  # about the target, for the start of a run

    def __init__(self, target: Target) -> None:
        self.target, self.run, self.profile = target, Run(), self.profile_class.read(target)
        place = structs.asdict(self.profile)
        self.database: str | None = place.get("database")
        self.schema: str = place["schema"]
        self._shared: Any = None
        self._opening, self._closing = threading.Lock(), ExitStack()

    @property
    def dispatch_prefixes(self) -> tuple[str, ...]:
        """The prefixes of dispatched macros, in the order in which they are tried."""
        return (self.profile_type, *self.parents, "default")

    @contextmanager
    def needing_driver(self) -> Iterator[None]:
        """Turn a missing driver into the command that installs it."""
        try:
            yield
        except ImportError as error:
            if self.requirement is None:
                raise
            command = shlex.join([sys.executable, "-m", "pip", "install", self.requirement])
            raise self.target.error(
                f"{self.profile_type} needs its driver ({error}). Install it with:\n  {command}"
            ) from None

    def address(self) -> object:
        """Where the database is. It is equal for two targets whose relations one connection can read."""
        return None

    def shared(self, open: Callable[[], T], close: Callable[[T], object] = lambda opened: None) -> T:
        """The one object, such as a client, that all connections use. The first call opens it."""
        with self._opening:
            if self._shared is None:
                self._shared = open()
                self._closing.callback(close, self._shared)
            opened: T = self._shared
            return opened

    def close(self) -> None:
        self._shared = None
        self._closing.close()

    def unaliased(self, settings: Json | None) -> Json:
        """A node's config, a source's keys or a `quoting`, with dbt's names in place of this engine's own."""
        if not settings or self.config_aliases.keys().isdisjoint(settings):
            return settings or {}
        return {self.config_aliases.get(key, key): value for key, value in settings.items()}

    def offline_parser(self) -> Callable[[str], DatabaseError | None] | None:
        """What finds a query's syntax error as the database would, if that can be had without a connection."""
        return None

    def check_source(self, source: Source) -> None:
        """Raise if a query of the source would not give its present rows."""

    def external_source(self, source: Source) -> str | None:
        """SQL to read in place of a source that is not a relation."""
        return None

    def refuse_if_writes_unseen(self, feature: str) -> None:
        """For a feature that must see each write before it is made."""

    def macro_files(self) -> Iterable[Path]:
        """Those of a hosted adapter. A macro in an earlier file hides one of its name in a later."""
        return ()

    def for_templates(self, value: object) -> object:
        """A relation as running templates have it. Any other value stays as it is."""
        return value

    def from_templates(self, value: object) -> object:
        """The reverse of `for_templates`."""
        return value

    def fold(self, name: str, quoted: bool) -> str:
        """A name as the engine compares it."""
        return name if quoted and not self.ignores_case else name.lower()

    def key(self, relation: Relation) -> Key:
        """A name that is equal for any two spellings of one relation."""
        fold, quoted = self.fold, relation.quote_policy
        database = relation.database if relation.default_inclusion.database else None
        return (
            fold(database or self.database or "", quoted.database),
            fold(relation.schema or "", quoted.schema),
            fold(relation.identifier or "", quoted.identifier),
        )

    def fold_column(self, stored: str) -> str:
        """A column's stored name as the engine compares it."""
        return self.fold(stored, True)

    def seed_column(self, header: str, quote: bool | None) -> str:
        """How a seed's column is written. `quote` is its `quote_columns` config."""
        return header if quote is False else self.relation.quoted(header)

    def contract_columns(self, documented: dict[str, Json]) -> dict[str, Json]:
        """The table's columns, from those that a contract lists."""
        return documented
