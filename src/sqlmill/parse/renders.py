"""Rendering a node's Jinja to learn what it calls, and keeping the answer while all that it read stays the same."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import msgspec

from sqlmill.context.generic_tests import render_test, test_arguments
from sqlmill.context.references import Calls, relation_for, wanted_by
from sqlmill.context.scope import Scope
from sqlmill.context.settings_scope import read_flag
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Built, Code, GenericTest, Json
from sqlmill.parse.cache import Shelf, digest
from sqlmill.parse.written_config import written_config
from sqlmill.workspace.invocation import Invocation, Reads

Surroundings = tuple[dict[str, bytes | None], Json]  # digests of environment variables, and the values of flags


def surroundings(invocation: Invocation, reads: Reads) -> Surroundings:
    values = {name: invocation.environment.get(name) for name in reads.environment}
    digests = {name: None if value is None else digest(value) for name, value in values.items()}
    return digests, {name: read_flag(invocation, name) for name in reads.flags}


def still_hold(invocation: Invocation, kept: Surroundings) -> bool:
    if not any(kept):
        return True
    reads = Reads(set(kept[0]), set(kept[1]))
    invocation.reads.include(reads)
    return surroundings(invocation, reads) == kept


class Unrepeatable(NamedTuple):
    """A render that read the clock, the command's name, or something else that the next command will not share."""

    node: bytes  # pickled, as it was then
    section: str
    texts: tuple[str, ...]
    calls: str


class Renders:
    def __init__(self, invocation: Invocation, shelf: Shelf, inherited: Callable[[str, Built], Json]) -> None:
        """`inherited` gives the config that a node has from dbt_project.yml, which is all that its render sees."""
        self.invocation, self._shelf, self._inherited = invocation, shelf, inherited
        self.unrepeatable: list[Unrepeatable] = []

    def calls(self, node: Built, section: str, *texts: str) -> Calls:
        """Those of the texts, such as hooks, or else of the node's own code."""
        with self._reading(node) as reads:
            calls = self._kept_or_rendered(node, section, texts)
        if not reads.is_repeatable or "WHICH" in reads.flags:
            self.unrepeatable.append(Unrepeatable(pickle.dumps(node), section, texts, repr(calls)))
        elif reads.environment or reads.flags:
            self.invocation.reads.include(reads)
        return calls

    @contextmanager
    def _reading(self, node: Built) -> Iterator[Reads]:
        invocation = self.invocation
        outer, invocation.reads = invocation.reads, Reads()
        try:
            yield invocation.reads
        except SqlmillError as error:
            raise invocation.locate(error, node) from None
        finally:
            invocation.reads = outer

    def _kept(self, key: bytes) -> Calls | None:
        kept = self._shelf.get(key)
        return msgspec.convert(kept[0], Calls) if kept and still_hold(self.invocation, kept[1]) else None

    def _keep(self, key: bytes, calls: Calls, reads: Reads) -> None:
        if reads.is_repeatable:
            self._shelf.put(key, (msgspec.to_builtins(calls), surroundings(self.invocation, reads)))

    def _kept_or_rendered(self, node: Built, section: str, texts: tuple[str, ...]) -> Calls:
        invocation = self.invocation
        key = digest(node.unique_id, node.original_file_path, node.raw_code, *texts)
        if (kept := self._kept(key)) is not None:
            return kept
        node.config = self._inherited(section, node)
        node.database, node.schema, node.alias = invocation.engine.database, invocation.engine.schema, node.name
        calls = self._render(Scope(invocation, node.package_name, node, execute=False), node, texts)
        self._keep(key, calls, invocation.reads)
        return calls

    def gives_the_same(self, earlier: Unrepeatable) -> bool:
        return repr(self.calls(pickle.loads(earlier.node), earlier.section, *earlier.texts)) == earlier.calls

    def calls_once_named(self, node: Code, section: str, named: Code, names: list[str]) -> Calls:
        """Render a node with the real relations of `named` and its parents, which `names` spell out."""
        invocation = self.invocation
        key = digest(node.unique_id, node.original_file_path, node.raw_code, "named", *names)
        if (kept := self._kept(key)) is not None:
            return kept
        node.config = self._inherited(section, node)
        node.database, node.schema, node.alias = named.database, named.schema, named.alias
        scope = Scope(invocation, node.package_name, node, execute=False)
        scope.values["this"] = invocation.relation_of(named)
        scope.stand_ins = partial(relation_for, invocation)
        with self._reading(node) as reads:
            calls = self._render(scope, node, ())
        invocation.reads.include(reads)
        invocation.reads.is_repeatable &= reads.is_repeatable
        if all(wanted in wanted_by(named) for wanted in wanted_by(calls)):  # or else `names` leave one out
            self._keep(key, calls, reads)
        return calls

    def _render(self, scope: Scope, node: Built, texts: tuple[str, ...]) -> Calls:
        calls = scope.calls
        if texts:
            for text in texts:
                scope.render(text)
        elif isinstance(node, GenericTest):
            render_test(scope, node, test_arguments(scope, node))
        else:
            scope.record_calls(node.raw_code)
        if calls.configs:
            calls.written_config = written_config(node.raw_code)
            calls.configs_name_relations &= not _are_plain(node, calls)
        return calls


def _are_plain(node: Built, calls: Calls) -> bool:
    """Whether the configs show that no relation went into them, which spares a second render."""
    if not calls.configs_name_relations:
        return True
    if isinstance(node, GenericTest):  # its ref() always comes first
        text = str(calls.configs).lower()
        return not any(name and name.lower() in text for name in (node.alias, node.schema, node.database))
    return {key: value for config in calls.configs for key, value in config.items()} == calls.written_config
