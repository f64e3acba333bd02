"""Rendering a node's Jinja to learn what it calls, and keeping the answer while all that it read stays the same."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from sqlmill.context.calls import Calls, wanted_by
from sqlmill.context.generic_tests import render_test, test_arguments
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope
from sqlmill.context.settings_scope import Reads, read_flag
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Built, Code, GenericTest, Json, Model
from sqlmill.parse.cache import CacheFile, digest
from sqlmill.parse.written_config import config_for_dbt, first_written_config, with_backslashes_kept, written_config
from sqlmill.workspace.workspace import Workspace

ValuesRead = tuple[dict[str, bytes | None], Json]  # digests of environment variables, and the values of flags


def values_read(workspace: Workspace, reads: Reads) -> ValuesRead:
    values = {name: workspace.environment.get(name) for name in reads.environment}
    digests = {name: None if value is None else digest(value) for name, value in values.items()}
    return digests, {name: read_flag(workspace, name) for name in reads.flags}


def are_unchanged(workspace: Workspace, cached: ValuesRead, noted: Reads) -> bool:
    if not any(cached):
        return True
    reads = Reads(set(cached[0]), set(cached[1]))
    noted.include(reads)
    return values_read(workspace, reads) == cached


class UncachedRender(NamedTuple):
    """A render that read the clock, the command's name, or something else that the next command will not share."""

    node: bytes  # pickled, as it was then
    section: str
    texts: tuple[str, ...]
    calls: str


class Renders:
    def __init__(
        self, context: RunContext, cache: CacheFile, reads: Reads, inherited: Callable[[str, Built], Json]
    ) -> None:
        """`inherited` gives the config that a node has from dbt_project.yml, which is all that its render sees."""
        self._context, self._cache, self._reads, self._inherited = context, cache, reads, inherited
        self.workspace = context.workspace
        self.uncached: list[UncachedRender] = []

    def calls(self, node: Built, section: str, *texts: str) -> Calls:
        """Those of the texts, such as hooks, or else of the node's own code."""
        reads, engine = Reads(), self.workspace.engine
        key = digest(node.unique_id, node.original_file_path, node.raw_code, *texts)
        if (calls := self._cached(key, reads)) is None:
            node.config = self._inherited(section, node)
            node.database, node.schema, node.alias = engine.database, engine.schema, node.name
            calls = self._render(Scope(self._context, node.package_name, node, execute=False, reads=reads), node, texts)
            self._store(key, calls, reads)
        if not reads.is_repeatable or "WHICH" in reads.flags:
            self.uncached.append(UncachedRender(pickle.dumps(node), section, texts, repr(calls)))
        elif reads.environment or reads.flags:
            self._reads.include(reads)
        return calls

    def _cached(self, key: bytes, reads: Reads) -> Calls | None:
        cached = self._cache.get(key)
        return msgspec.convert(cached[0], Calls) if cached and are_unchanged(self.workspace, cached[1], reads) else None

    def _store(self, key: bytes, calls: Calls, reads: Reads) -> None:
        if reads.is_repeatable:
            self._cache.put(key, (msgspec.to_builtins(calls), values_read(self.workspace, reads)))

    def gives_the_same(self, earlier: UncachedRender) -> bool:
        return repr(self.calls(pickle.loads(earlier.node), earlier.section, *earlier.texts)) == earlier.calls

    def calls_once_named(
        self, context: RunContext, node: Code, section: str, named: Code, this: Relation, names: list[str]
    ) -> Calls:
        """Render a node with the name of `named`, with `this` and with its real parents, which `names` spell out."""
        key = digest(node.unique_id, node.original_file_path, node.raw_code, "named", *names)
        if (cached := self._cached(key, self._reads)) is not None:
            return cached
        node.config = self._inherited(section, node)
        node.database, node.schema, node.alias = named.database, named.schema, named.alias
        overrides = Overrides({"this": this}, relation_of=context.relation_to_read)
        reads = Reads()
        calls = self._render(Scope(context, node.package_name, node, False, overrides, reads), node, ())
        self._reads.include(reads)
        self._reads.is_repeatable &= reads.is_repeatable
        if all(wanted in wanted_by(named) for wanted in wanted_by(calls)):  # or else `names` leave one out
            self._store(key, calls, reads)
        return calls

    def _render(self, scope: Scope, node: Built, texts: tuple[str, ...]) -> Calls:
        calls = scope.calls
        may_be_plain = isinstance(node, Model) and bool(self.workspace.flag("static_parser", True))
        code = with_backslashes_kept(node.raw_code) if may_be_plain and "\\" in node.raw_code else node.raw_code
        try:
            if texts:
                for text in texts:
                    scope.render(text)
            elif isinstance(node, GenericTest):
                render_test(scope, node, test_arguments(scope, node))
            else:
                scope.record_calls(code)
        except SqlmillError as error:
            raise self.workspace.locate(error, node) from None
        if calls.configs:
            calls.written_config = written_config(code)
            calls.configs_name_relations &= not _are_plain(node, calls)
            if calls.written_config is None and "config(" in code:
                calls.written_config = first_written_config(code)
            if not isinstance(node, GenericTest):
                calls.config_for_dbt = config_for_dbt(code, calls, self.workspace.engine, may_be_plain)
        return calls


def _are_plain(node: Built, calls: Calls) -> bool:
    """Whether the configs show that no relation went into them, which spares a second render."""
    if not calls.configs_name_relations:
        return True
    if isinstance(node, GenericTest):  # its ref() always comes first
        text = str(calls.configs).lower()
        return not any(name and name.lower() in text for name in (node.alias, node.schema, node.database))
    return {key: value for config in calls.configs for key, value in config.items()} == calls.written_config
