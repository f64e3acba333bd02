"""Loading an adapter, and reading a target with it."""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from types import CodeType, SimpleNamespace
from typing import Any

from dbt.adapters.base import BaseAdapter, BaseConnectionManager
from dbt.adapters.base.relation import EventTimeFilter
from dbt.adapters.contracts.connection import QueryComment
from dbt.adapters.factory import FACTORY
from dbt.adapters.sql import SQLAdapter, SQLConnectionManager

from sqlmill.engines.extras import extra_among
from sqlmill.engines.hosted.adapter import new_adapter
from sqlmill.engines.hosted.errors import calling_adapter, message_of
from sqlmill.engines.hosted.events import listen
from sqlmill.engines.hosted.facts import Facts
from sqlmill.engines.hosted.nodes import NodeView
from sqlmill.engines.hosted.project import Project
from sqlmill.engines.relation import PARTS, Policy, Relation
from sqlmill.errors import closest
from sqlmill.graph.nodes import Json
from sqlmill.graph.walking import reachable
from sqlmill.project.profile import ADAPTER_KEY, Target
from sqlmill.sql.scripts import dialect_among

COMMENT = "sqlmill_comment"  # the function that gives the query comment to the adapter's own header
_CLIENT = re.compile(r"^(handle|boto3|\w*api_client)$")
_NOT_IN_BUILDS = ("run_sql_for_tests", "debug_query")
_SHARED = (BaseAdapter, SQLAdapter, BaseConnectionManager, SQLConnectionManager)


class Plugin:
    def __init__(self, target: Target) -> None:
        self.target = target
        listen(lambda level, name, text: None)
        try:
            self.credentials = _read_credentials(FACTORY.load_plugin(target.type), target)
        except (ImportError, AttributeError, TypeError) as error:
            raise target.error(f"The dbt adapter for {target.type} cannot be loaded: {message_of(error)}") from None
        finally:
            listen(None)
        self.adapter_class = FACTORY.get_adapter_class_by_name(target.type)
        self.finds_plainly = all(
            getattr(self.adapter_class, name) is getattr(BaseAdapter, name)
            for name in ("get_relation", "list_relations")
        )
        self._relations: dict[tuple[object, ...], Any] = {}
        self._idle: Any = None
        self.warnings: set[str] = set()  # those that have been shown, since each connection would repeat them
        self._loaded: set[object] = set()
        self._loading = threading.Lock()

    def facts(self) -> Facts:
        kind, name, credentials = self.adapter_class.Relation, self.target.type, self.credentials
        types = list(dict.fromkeys(FACTORY.get_adapter_type_names(name)))
        extra = extra_among(types)
        dialect, letter_case = dialect_among([extra.dialect] if extra else types)
        sample = kind.create(credentials.database, "Some.Schema", "Name")
        quoting, inclusion = (
            [getattr(each, part) for part in PARTS] for each in (sample.quote_policy, sample.include_policy)
        )
        plain = type("Plain", (Relation,), {"quote_character": sample.quote_character})
        ours = plain(credentials.database, "Some.Schema", "Name", None, Policy(*quoting)).include(*inclusion)
        is_made_plainly = kind.create_from.__func__ is BaseAdapter.Relation.create_from.__func__
        return Facts(
            types=types,
            macro_folders=list(dict.fromkeys(map(str, FACTORY.get_include_paths(name)))),
            target=dict(credentials.connection_info(with_aliases=True)),
            database=credentials.database,
            schema=credentials.schema,
            aliases=dict(credentials._ALIASES),
            configs=[field.name for field in dataclasses.fields(self.adapter_class.AdapterSpecificConfigs)],
            quote_character=sample.quote_character,
            quoting=quoting,
            inclusion=inclusion,
            max_name_length=getattr(sample, "relation_max_name_length", lambda: Relation.max_name_length)(),
            ephemeral_prefix=kind.add_ephemeral_prefix(""),
            renders_plainly=is_made_plainly and ours.render() == sample.render(),
            has_default_catalog=self.adapter_class.build_catalog_relation is not BaseAdapter.build_catalog_relation,
            dialect=dialect,
            letter_case="CASE_INSENSITIVE" if extra and extra.ignores_case else letter_case,
            side_door=_side_door(self.adapter_class),
        )

    @cached_property
    def unseen_methods(self) -> set[str]:
        """The adapter's methods that may reach the warehouse without a statement, directly or through others."""
        methods = list(_own_methods(self.adapter_class))
        first = {"submit_python_job", *_side_doors(self.adapter_class)}
        return set(reachable(first, lambda called: [name for name, used in methods if called in used]))

    def config(self, settings: Json) -> SimpleNamespace:
        """What an adapter is made from. `settings` are the project's."""
        target, given = self.target, settings.get("query_comment")
        given = given if isinstance(given, dict) else {}
        defaults: Json = {
            "project_name": "",
            "cli_vars": {},
            "vars": {},
            "target_path": "target",
            "flags": {},
            "catalogs": [],
            "version": None,
        }
        defaults["quoting"] = self.adapter_class.Relation.get_default_quote_policy().to_dict()
        own = {
            "credentials": self.credentials,
            "profile_name": target.profile_name,
            "target_name": target.name,
            "threads": target.threads,
            "log_cache_events": False,
            "query_comment": QueryComment(f"{{{{ {COMMENT}() -}}}}", given.get("append"), bool(given.get("job-label"))),
            # The adapter's own pools of threads would open connections that sqlmill cannot see or cancel.
            "args": SimpleNamespace(**settings.get("args", {}) | {"single_threaded": True}),
        }
        return SimpleNamespace(**defaults | settings | own)

    def idle(self, project: Project) -> Any:
        """An adapter that has no session, for what needs none."""
        if self._idle is None:
            self._idle = new_adapter(self.adapter_class, self.config(project.settings), None)
        return self._idle

    def call(self, adapter: Any, method: str, /, *args: object, **kwargs: object) -> Any:
        with calling_adapter():
            return getattr(adapter, method)(*args, **kwargs)

    def relation(self, ours: Relation) -> Any:
        """The adapter's own relation. They are frozen and slow to make, so each is made once."""
        node = ours.node
        place = *ours.path, ours.type, ours.quote_policy, ours.include_policy, ours.limit, ours.row_span
        if (known := self._relations.get(key := (*place, node and node.unique_id))) is None:
            with calling_adapter():
                known = self._relations[key] = self._make_relation(ours)
        return known

    def has_relation_type(self, name: str) -> bool:
        try:
            self.adapter_class.Relation.create(type=name)
        except ValueError:
            return False
        return True

    def load_source(self, ours: Relation) -> None:
        """dbt-duckdb has a source's plugin load it when its relation is made, but only once it is connected."""
        with self._loading, calling_adapter():
            if ours.path not in self._loaded:
                self._make_relation(ours)
                self._loaded.add(ours.path)

    def time_filter(self, column: str, start: datetime) -> str:
        return str(self.adapter_class.Relation.create()._render_event_time_filtered(EventTimeFilter(column, start)))

    def _make_relation(self, ours: Relation) -> Any:
        kind = self.adapter_class.Relation
        fields: Json = {"quote_policy": ours.quote_policy.to_dict(), "type": ours.type and str(ours.type)}
        if ours.include_policy != ours.default_inclusion:
            fields["include_policy"] = ours.include_policy.to_dict()
        if ours.limit is not None:
            fields["limit"] = ours.limit
        if ours.node is None:
            made = kind.create(*ours.path, **fields)
        else:
            config = SimpleNamespace(quoting={}, credentials=self.credentials)
            made = kind.create_from(config, NodeView(ours.node, **ours.path._asdict()), **fields)
        return made.replace(event_time_filter=EventTimeFilter(*ours.row_span)) if ours.row_span else made


def _read_credentials(kind: Any, target: Target) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    known = [*fields, *kind._ALIASES]
    for key in target.settings.keys() - {*known, ADAPTER_KEY}:
        if meant := closest(key, [*known, "threads"], 0.9):
            raise target.error(f"unknown key '{key}'. Did you mean '{meant}'?")
    try:
        given = kind.translate_aliases({key: value for key, value in target.settings.items() if key != ADAPTER_KEY})
        for name in fields.keys() & given.keys():
            given[name] = _as_declared(given[name], str(fields[name].type))
        # sqlmill sends no reports of use, and lets no adapter do so unasked.
        given = {name: False for name in fields if name.endswith("usage_tracking")} | given
        kind.validate(given)
        return kind.from_dict(given)
    except Exception as error:
        raise target.error(getattr(error, "message", None) or message_of(error)) from None


def _as_declared(value: object, declared: str) -> object:
    """Numbers and switches may come as text, which is all that env_var() gives."""
    if not isinstance(value, str) or re.search(r"\bstr\b", declared):
        return value
    if "bool" in declared and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return int(value) if value.isdecimal() else value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _own_methods(kind: type) -> Iterator[tuple[str, set[str]]]:
    """Each method that the plugin defines, with the names that it uses."""
    from inspect import unwrap

    for owner in (each for each in kind.__mro__ if each not in _SHARED):
        for name, member in vars(owner).items():
            if callable(function := getattr(member, "__func__", member)) and hasattr(unwrap(function), "__code__"):
                yield name, set(_names_in(unwrap(function).__code__))


def _side_doors(adapter: Any) -> set[str]:
    """The adapter's methods that use its client, themselves or by a method that it adds to the connection manager."""
    added = _own_methods(adapter.ConnectionManager)
    doors = {name for name, used in added if any(map(_CLIENT.match, used)) and not hasattr(SQLConnectionManager, name)}
    return {name for name, used in _own_methods(adapter) if used & doors or any(map(_CLIENT.match, used))}


def _side_door(adapter: Any) -> str | None:
    found = _side_doors(adapter).difference(_NOT_IN_BUILDS)
    return min(found, key=lambda name: (name.startswith("_"), name), default=None)
