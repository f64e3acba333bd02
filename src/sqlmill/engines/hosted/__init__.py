"""Any installed dbt adapter: its connection, macros and materializations, under sqlmill's parser and scheduler.

No other package imports dbt's libraries, and this module does so only for facts that it has not kept.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import msgspec

from sqlmill.engines.capabilities import Capabilities
from sqlmill.engines.engine import Engine, Remember
from sqlmill.engines.hosted.column import PortableColumn
from sqlmill.engines.hosted.dialect import PortableDialect
from sqlmill.engines.hosted.facts import Facts
from sqlmill.engines.hosted.project import NO_PROJECT, Project
from sqlmill.engines.hosted.relation import HostedRelation
from sqlmill.engines.profile import Profile
from sqlmill.engines.relation import Policy, Relation
from sqlmill.errors import UsageError
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.hosted.plugin import Plugin

_CREDENTIAL = re.compile(
    r"(^|_)(pass(word|phrase)?|pwd|secret|token|pat|(private|access|api|secret)_key|authorization)$", re.I
)


def find_adapter(name: str) -> Path | None:
    """The folder of the installed adapter for a profile's `type`. The adapter is not imported."""
    try:
        spec = find_spec(f"dbt.adapters.{name}") if name.isidentifier() else None
    except ModuleNotFoundError:
        return None
    folder = Path(spec.origin).parent if spec and spec.origin else None
    # dbt's own modules stand beside the adapters, and have no macros.
    return folder if folder and (folder.parents[1] / "include" / name).is_dir() else None


def _credentials_in(settings: Mapping[str, object]) -> Iterator[str]:
    for key, value in settings.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from _credentials_in(item)
            elif item and isinstance(item, str) and _CREDENTIAL.search(str(key)):
                yield item


class HostedProfile(Profile, frozen=True, kw_only=True):
    """The adapter checks the keys itself."""

    facts: ClassVar[Facts]
    database: str | None
    schema: str
    secrets: list[str]

    @classmethod
    def read(cls, target: Target) -> Self:
        return cls(database=cls.facts.database, schema=cls.facts.schema, secrets=list(_credentials_in(target.settings)))

    def public_settings(self) -> Json:
        return self.facts.target

    def credentials(self) -> list[str]:
        return self.secrets


class HostedEngine(Engine):
    """`hosted_engine` makes a subclass for each target, from the facts about its adapter."""

    connection_class = "sqlmill.engines.hosted.connection:HostedConnection"
    relation: ClassVar[type[HostedRelation]]
    facts: ClassVar[Facts]
    load: Callable[[], Plugin]
    project: Project = NO_PROJECT

    def serve(self, project: Project) -> None:
        self.project = project
        if isinstance(self.dialect, PortableDialect):
            self.dialect.project = project

    @cached_property
    def plugin(self) -> Plugin:
        return self.load()

    def refuse_if_writes_unseen(self, feature: str) -> None:
        if door := self.facts.side_door:
            raise UsageError(
                f"{feature} must see every write, and the dbt adapter for {self.profile_type} can reach the warehouse "
                f"without a statement that sqlmill sends, as in its method {door}. Nothing was written."
            )

    def macro_files(self) -> Iterator[Path]:
        for folder in self.facts.macro_folders:
            for part in ("macros", "tests/generic"):
                yield from sorted(Path(folder, part).rglob("*.sql"))

    def address(self) -> object:
        return repr({key: value for key, value in self.facts.target.items() if value != self.schema})

    def fold(self, name: str, quoted: bool) -> str:
        case = self.facts.letter_case
        if case == "CASE_SENSITIVE" or (quoted and case in ("LOWERCASE", "UPPERCASE")):
            return name
        return name.upper() if case == "UPPERCASE" else name.lower()

    def for_templates(self, value: object) -> object:
        return value.theirs() if isinstance(value, HostedRelation) else value

    def from_templates(self, value: object) -> object:
        return (
            self.relation.of(value) if hasattr(value, "include_policy") and not isinstance(value, Relation) else value
        )


def hosted_engine(target: Target, folder: Path, native: type[Engine] | None, remember: Remember) -> Engine:
    """`native` is sqlmill's own engine for the same database, whose dialect the guards then use."""
    loaded: list[Plugin] = []

    def load() -> Plugin:
        if not loaded:
            from sqlmill.engines.hosted.loading import import_macros_without_core

            import_macros_without_core()
            from sqlmill.engines.hosted.plugin import Plugin

            loaded.append(Plugin(target))
        return loaded[0]

    def learn() -> object:
        found = load().facts()
        public = {key: value for key, value in found.target.items() if not any(_credentials_in({key: value}))}
        return msgspec.to_builtins(msgspec.structs.replace(found, target=public), enc_hook=str)

    # Installing or removing any package changes its parent folder.
    stamps = [os.stat(path).st_mtime_ns for path in (folder, folder.parents[2], *Path(__file__).parent.glob("*.py"))]
    settings = {key: bool(value) if _CREDENTIAL.search(str(key)) else value for key, value in target.settings.items()}
    facts = msgspec.convert(remember([str(folder), repr(stamps), repr(settings)], learn), Facts)
    portable = type("Dialect", (PortableDialect,), {"name": facts.dialect, "plugin": staticmethod(load)})
    dialect = native.dialect if native else portable()
    checks = native.checks_class if native and not facts.target.get("autocommit") else None
    marked = {"quote_character": facts.quote_character}
    relation = marked | {
        "dialect": dialect,
        "default_quoting": Policy(*facts.quoting),
        "default_inclusion": Policy(*facts.inclusion),
        "max_name_length": facts.max_name_length,
        "ephemeral_prefix": facts.ephemeral_prefix,
        "renders_plainly": facts.renders_plainly,
        "plugin": staticmethod(load),
    }
    members = {
        "facts": facts,
        "load": staticmethod(load),
        "profile_type": target.type,
        "parents": tuple(facts.types[1:]),
        "profile_class": type("Profile", (HostedProfile,), {"facts": facts}),
        "dialect": dialect,
        "relation": type("Relation", (HostedRelation,), relation),
        "column": native.column if native else type("Column", (PortableColumn,), marked | {"dialect": facts.dialect}),
        "config_aliases": facts.aliases,
        "checks_class": checks,
        "capabilities": Capabilities(
            hosts_adapter=True,
            overloads_functions=True,
            bills_queries=bool(native and native.capabilities.bills_queries),
            counts_rows_freely=bool(checks),  # an adapter does not tell what a scan costs
            # An adapter does not say what its transactions can undo, so no guard relies on them without checks.
            has_transactions=bool(checks),
            changes_rows_atomically=bool(checks),
            subqueries_keep_order=False,
            configs=tuple(facts.configs),
        ),
    }
    engine: Engine = type("Engine", (HostedEngine,), members)(target)
    return engine
