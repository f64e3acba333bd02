"""What sqlmill knows about a kind of database without connecting to one."""

from __future__ import annotations

import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import Run
from sqlmill.errors import closest, suggest
from sqlmill.graph.nodes import Json, Source
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

Key = tuple[str, str, str]


class Engine(ABC):
    """A subclass imports its driver only in `connect`, so that `parse` and `ls` never load it."""

    name: ClassVar[str]  # a profile's `type`, the prefix of dispatched macros, and sqlglot's dialect
    dialect: ClassVar[Dialect] = Dialect()
    relation: ClassVar[type[Relation]] = Relation
    column: ClassVar[type[Column]] = Column

    # What to install for the driver, if it does not come with the engine.
    requirement: ClassVar[str | None] = None
    starter_profile: ClassVar[tuple[str, ...]] = ()  # the lines that `init` writes under the target

    default_strategy: ClassVar[str] = "delete+insert"
    strategies: ClassVar[tuple[str, ...]] = ("append", "delete+insert", "merge", "microbatch")
    merges_batches: ClassVar[bool] = False  # as in its dbt adapter, a batch with a key deletes no row of another key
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
    config_aliases: ClassVar[dict[str, str]] = {}  # this engine's own names for dbt's configs
    # Words that look like a column and are a function when they are not quoted.
    bare_functions: ClassVar[frozenset[str]] = frozenset(
        {"user", "current_user", "session_user", "current_role", "current_schema", "current_catalog"}
        | {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    )

    database: str | None
    schema: str
    remark = ""  # about the target, for the start of a run
    read_only = False  # set before the first connection, by commands that promise to write nothing

    def __init__(self, target: Target) -> None:
        self.target, self.run = target, Run()

    @abstractmethod
    def connect(self) -> Connection:
        """A new connection. It may be called from several threads."""

    @contextmanager
    def needing_driver(self) -> Iterator[None]:
        """Turn a missing driver into the command that installs it."""
        try:
            yield
        except ImportError as error:
            if self.requirement is None:
                raise
            command = shlex.join([sys.executable, "-m", "pip", "install", self.requirement])
            raise self.target.error(f"{self.name} needs its driver ({error}). Install it with:\n  {command}") from None

    @abstractmethod
    def public_settings(self) -> Json:
        """The keys of Jinja's `target` that come from the profile. Never a credential."""

    def secrets(self) -> list[str]:
        """The profile's credentials, to be masked wherever they would be shown."""
        return []

    def place(self) -> object:
        """Equal for two targets whose relations one connection can read."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever the connections share."""

    def unaliased(self, settings: Json | None) -> Json:
        """A node's config, a source's keys or a `quoting`, with dbt's names in place of this engine's own."""
        if not settings or self.config_aliases.keys().isdisjoint(settings):
            return settings or {}
        return {self.config_aliases.get(key, key): value for key, value in settings.items()}

    def external_source(self, source: Source) -> str | None:
        """SQL that stands in for a source that is not a relation."""
        return None

    def fold(self, name: str, quoted: bool) -> str:
        """A name as the engine compares it."""
        return name if quoted else name.lower()

    def key(self, relation: Relation) -> Key:
        """Equal for any two spellings of one relation."""
        fold, quoted = self.fold, relation.quote_policy
        return (
            fold(relation.database or self.database or "", quoted.database),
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

    def read_settings(self, known: Collection[str], required: Collection[str], **aliases: str) -> Json:
        """The target's keys under their main names, refusing missing and misspelt ones."""
        settings: dict[str, Any] = {}
        for key, value in self.target.settings.items():
            settings[aliases.get(key, key)] = value
            if aliases.get(key, key) not in known and (meant := closest(key, [*known, *aliases, "threads"], 0.8)):
                raise self.target.error(f"unknown key '{key}'. Did you mean '{meant}'?")
        self.require(settings, required, self.name)
        return settings

    def require(self, settings: Json, keys: Collection[str], purpose: str) -> None:
        if missing := [key for key in keys if settings.get(key) is None]:
            raise self.target.error(f"'{missing[0]}' is required for {purpose}.")

    def read_numbers(self, settings: Json, *keys: str) -> None:
        """Make numbers of the keys that are set, since env_var() gives text."""
        for key in keys:
            if settings.get(key) is not None:
                if not str(settings[key]).isdecimal():
                    raise self.target.error(f"'{key}' must be a whole number.")
                settings[key] = int(settings[key])

    def read_switches(self, settings: Json, *keys: str) -> None:
        for key in keys:
            if settings.get(key) is not None:
                settings[key] = self.read_choice(settings, key, ("true", "false")) == "true"

    def read_choice(self, settings: Json, key: str, choices: Collection[str]) -> str:
        value = str(settings[key]).lower()
        if value not in choices:
            hint = suggest(value, choices) or f" Use one of: {', '.join(choices)}."
            raise self.target.error(f"'{key}' cannot be '{settings[key]}'.{hint}")
        return value
