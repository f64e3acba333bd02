"""Knowing which relations hold only some of their rows, because of --empty or --sample.

A snapshot or an incremental model that read one would take the missing rows for deleted. The record is a sentence in
the relation's own comment, so it is seen from any machine, and it goes when any tool replaces the relation.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Node, Seed, Source

if TYPE_CHECKING:
    from sqlmill.engines.engine import Key
    from sqlmill.workspace.invocation import Invocation

_SENTENCE = "Rows are missing, as it was built under {}."
_RECORDED = re.compile(re.escape(_SENTENCE).replace(r"\{\}", "(--empty|--sample)") + r"\s*")


class MissingRows(NamedTuple):
    flag: str
    parent: Node | None = None  # where an earlier run left the rows out


def keeps_history(node: Node) -> bool:
    return node.config.get("materialized") in ("incremental", "snapshot")


class PartialBuilds:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._comments: dict[Key, str] = {}  # as they were before this run
        self._built: dict[str, str | None] = {}  # by unique_id: the flag that left rows out in this run

    @property
    def _nodes(self) -> dict[str, Node]:
        return self._invocation.manifest.nodes

    def missing_from_inputs(self, node: Built) -> MissingRows | None:
        """Why some of the rows that a node reads are missing, if any are."""
        if flag := self._filter_on(node):
            return MissingRows(flag)
        pending, seen = self._parents(node), {node.unique_id}
        for parent in pending:
            if parent.unique_id in seen:
                continue
            seen.add(parent.unique_id)
            if flag := self._filter_on(parent) if parent.is_ephemeral else self._recorded(parent):
                return MissingRows(flag, None if self._invocation.options.sample else parent)
            if parent.materialized in ("view", "ephemeral"):
                pending += self._parents(parent)
        return None

    def record(self, node: Built, relation: Relation, is_new: bool) -> None:
        """Call it before the node's work is committed. `is_new` says that the relation was made or replaced."""
        if node.unique_id not in self._read_by_history or relation.is_function:
            return
        if relation.is_view:  # it follows its parents, so only its own filter lasts
            flag = self._filter_on(node)
        else:
            missing = self.missing_from_inputs(node)
            flag = missing.flag if missing else None
        if flag and keeps_history(node) and not is_new:
            return  # it has the rows that it had
        self._built[node.unique_id] = flag
        is_described = (node.config["persist_docs"] or {}).get("relation") and node.description
        held = node.description if is_described else "" if is_new else self._comment(relation)
        wanted = _RECORDED.sub("", held)
        if flag:
            wanted = f"{_SENTENCE.format(flag)} {wanted}".strip()
        if flag or wanted != held:
            self._invocation.database.connection().comment_on(relation, wanted, {})

    def _filter_on(self, node: Built) -> str | None:
        options = self._invocation.options
        if options.empty and (node.parents or isinstance(node, Seed)):
            return "--empty"
        if options.sample and any(self._nodes[parent].config.get("event_time") for parent in node.parents):
            return "--sample"
        return None

    def _recorded(self, node: Built) -> str | None:
        invocation = self._invocation
        if node.unique_id in self._built:
            return self._built[node.unique_id]
        is_elsewhere = invocation.options.favor_state and node.unique_id in invocation.deferred
        if is_elsewhere and node.unique_id not in invocation.selected:
            return None
        found = _RECORDED.match(self._comment(invocation.relation_of(node)))
        return found[1] if found else None

    def _comment(self, relation: Relation) -> str:
        database = self._invocation.database
        key = database.key(relation)
        if key not in self._comments and (existing := database.find(relation)):
            for name, comment in database.connection().comments(existing).items():
                self._comments.setdefault((*key[:2], database.engine.fold(name, True)), comment or "")
        return self._comments.get(key, "")

    def _parents(self, node: Node) -> list[Built]:
        """A source that the project itself builds counts as the node that builds it."""
        parents = (self._nodes[key] for key in node.parents)
        builders = (self._builders.get(each.unique_id) if isinstance(each, Source) else each for each in parents)
        return [each for each in builders if isinstance(each, Built)]

    @cached_property
    def _builders(self) -> dict[str, Built]:
        invocation = self._invocation
        built = (node for node in self._nodes.values() if isinstance(node, Built) and node.relation_name)
        return {source: node for node in built for source in invocation.sources_at(invocation.relation_of(node))}

    @cached_property
    def _read_by_history(self) -> set[str]:
        pending: list[Node] = [node for node in self._nodes.values() if keeps_history(node)]
        found: set[str] = set()
        for node in pending:
            parents = [parent for parent in self._parents(node) if parent.unique_id not in found]
            found.update(parent.unique_id for parent in parents)
            pending += parents
        return found
