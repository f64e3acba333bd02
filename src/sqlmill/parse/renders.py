"""Rendering a node's Jinja to learn what it calls, and keeping the answer while all that it read stays the same."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Built, GenericTest, Json
from sqlmill.jinja.generic_tests import render_test, test_arguments
from sqlmill.jinja.invocation import Invocation, Reads
from sqlmill.jinja.references import Calls
from sqlmill.jinja.scope import Scope
from sqlmill.jinja.settings_scope import read_flag
from sqlmill.jinja.written_config import written_config
from sqlmill.parse.cache import Shelf, digest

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
        invocation = self.invocation
        outer = invocation.reads
        reads = invocation.reads = Reads()
        try:
            calls = self._kept_or_rendered(node, section, texts)
        except SqlmillError as error:
            raise invocation.locate(error, node) from None
        finally:
            invocation.reads = outer
        if not reads.is_repeatable or "WHICH" in reads.flags:
            self.unrepeatable.append(Unrepeatable(pickle.dumps(node), section, texts, repr(calls)))
        elif reads.environment or reads.flags:
            outer.include(reads)
        return calls

    def _kept_or_rendered(self, node: Built, section: str, texts: tuple[str, ...]) -> Calls:
        invocation = self.invocation
        key = digest(node.unique_id, node.original_file_path, node.raw_code, *texts)
        if (kept := self._shelf.get(key)) is not None and still_hold(invocation, kept[1]):
            return msgspec.convert(kept[0], Calls)
        node.config = self._inherited(section, node)
        node.database, node.schema, node.alias = invocation.engine.database, invocation.engine.schema, node.name
        calls = self._render(node, texts)
        if invocation.reads.is_repeatable:
            self._shelf.put(key, (msgspec.to_builtins(calls), surroundings(invocation, invocation.reads)))
        return calls

    def gives_the_same(self, earlier: Unrepeatable) -> bool:
        return repr(self.calls(pickle.loads(earlier.node), earlier.section, *earlier.texts)) == earlier.calls

    def _render(self, node: Built, texts: tuple[str, ...]) -> Calls:
        scope = Scope(self.invocation, node.package_name, node, execute=False)
        if texts:
            for text in texts:
                scope.render(text)
        elif isinstance(node, GenericTest):
            render_test(scope, node, test_arguments(scope, node))
        else:
            scope.record_calls(node.raw_code)
        if scope.calls.configs:
            scope.calls.written_config = written_config(node.raw_code)
        return scope.calls
