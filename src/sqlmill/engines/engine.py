"""What sqlmill knows about a kind of database without connecting to one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.relation import Relation
from sqlmill.errors import closest
from sqlmill.graph.nodes import Json, Source
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection


class Engine(ABC):
    """A subclass imports its driver only in `connect`, so that `parse` and `ls` never load it."""

    name: ClassVar[str]  # a profile's `type`, the prefix of dispatched macros, and sqlglot's dialect
    dialect: ClassVar[Dialect] = Dialect()
    relation: ClassVar[type[Relation]] = Relation
    column: ClassVar[type[Column]] = Column

    starter_profile: ClassVar[tuple[str, ...]] = ()  # the lines that `init` writes under the target

    default_strategy: ClassVar[str] = "delete+insert"
    strategies: ClassVar[tuple[str, ...]] = ("append", "delete+insert", "merge", "microbatch")
    materializations: ClassVar[tuple[str, ...]] = ("view", "table", "incremental")
    # Built-in materializations that only an override written for this engine replaces, as in its dbt adapter.
    own_materializations: ClassVar[tuple[str, ...]] = ()
    constraints: ClassVar[tuple[str, ...]] = (
        "check",
        "not_null",
        "unique",
        "primary_key",
        "foreign_key",
        "custom",
    )
    has_grants: ClassVar[bool] = True
    runs_python: ClassVar[bool] = False
    # Configs that this engine acts on, and those that would change a result but that it does not.
    configs: ClassVar[tuple[str, ...]] = ()
    refused_configs: ClassVar[tuple[str, ...]] = ()
    # Words that look like a column and are a function when they are not quoted.
    bare_functions: ClassVar[frozenset[str]] = frozenset(
        {"user", "current_user", "session_user", "current_role", "current_schema", "current_catalog"}
        | {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    )

    database: str | None
    schema: str

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def connect(self) -> Connection:
        """A new connection. It may be called from several threads."""

    @abstractmethod
    def public_settings(self) -> Json:
        """The keys of Jinja's `target` that come from the profile. Never a credential."""

    def secrets(self) -> list[str]:
        """The profile's credentials, to be masked wherever they would be shown."""
        return []

    def close(self) -> None:  # noqa: B027
        """Release whatever the connections share."""

    def external_source(self, source: Source) -> str | None:
        """SQL that stands in for a source that is not a relation."""
        return None

    def fold(self, name: str, quoted: bool) -> str:
        """A name as the engine compares it."""
        return name if quoted else name.lower()

    def read_settings(self, known: Collection[str], required: Collection[str], **aliases: str) -> Json:
        """The target's keys under their main names, refusing missing and misspelt ones."""
        settings: dict[str, Any] = {}
        for key, value in self.target.settings.items():
            settings[aliases.get(key, key)] = value
            if aliases.get(key, key) not in known and (meant := closest(key, [*known, *aliases, "threads"], 0.8)):
                raise self.target.error(f"unknown key '{key}'. Did you mean '{meant}'?")
        if missing := [key for key in required if settings.get(key) is None]:
            raise self.target.error(f"'{missing[0]}' is required for {self.name}.")
        return settings
