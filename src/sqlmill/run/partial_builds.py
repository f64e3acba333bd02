"""Knowing which relations hold only some of their rows, because of --empty or --sample.

A snapshot or an incremental model that read one would take the missing rows for deleted. The record is a sentence in
the relation's own comment, so it is seen from any machine, and it goes when any tool replaces the relation.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from sqlmill.context.run_context import RunContext
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Node, Seed
from sqlmill.graph.walking import reachable

_SENTENCE = "Rows are missing, as it was built under {}."
_RECORDED = re.compile(re.escape(_SENTENCE).replace(r"\{\}", "(--empty|--sample)") + r"\s*")
_FILTER_ALIAS = re.compile(r"_dbt_(limit|et_filter)_subq_")


class MissingRows(NamedTuple):
    flag: str
    parent: Node | None = None  # where an earlier run left the rows out


class PartialBuilds:
    def __init__(self, context: RunContext) -> None:
        self._context, self._nodes, self._built = context, context.manifest.nodes, context.missing_rows
        self._parents = context.workspace.built_parents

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
                return MissingRows(flag, None if self._context.options.sample else parent)
            if parent.materialized in ("view", "ephemeral", "dynamic_table", "interactive_table"):
                pending += self._parents(parent)
        return None

    def history_at_risk(self, node: Built) -> Built | None:
        """A table with stored rows that a later run would match to those that this build of a node leaves out."""
        context = self._context
        if node.unique_id not in context.workspace.read_by_history or not self.missing_from_inputs(node):
            return None
        children = context.manifest.children()
        for reader in map(self._nodes.__getitem__, reachable(children[node.unique_id], children.__getitem__)):
            table = (
                isinstance(reader, Built)
                and reader.keeps_history
                and context.database.find(context.relation_of(reader))
            )
            if (
                isinstance(reader, Built)
                and table
                and context.database.connection().has_rows(f"select 1 as found from {table}")
            ):
                return reader
        return None

    def record(self, node: Built, relation: Relation, is_new: bool) -> None:
        """Call it before the node's work is committed. `is_new` says that the relation was made or replaced."""
        if node.unique_id not in self._context.workspace.read_by_history or relation.is_function:
            return
        if relation.is_view:  # it follows its parents, so only its own filter lasts
            flag = self._filter_on(node)
        else:
            missing = self.missing_from_inputs(node)
            flag = missing.flag if missing else None
        if flag and node.keeps_history and not is_new:
            return  # it has the rows that it had
        self._built[node.unique_id] = flag
        is_described = (node.config["persist_docs"] or {}).get("relation") and node.description
        held = node.description if is_described else "" if is_new else self._context.database.comment(relation)
        wanted = _RECORDED.sub("", held)
        if flag:
            wanted = f"{_SENTENCE.format(flag)} {wanted}".strip()
        if flag or wanted != held:
            self._context.database.connection().comment_on(relation, wanted, {})

    def _filter_on(self, node: Built) -> str | None:
        options = self._context.options
        if options.empty and (node.parents or isinstance(node, Seed)):
            return "--empty"
        if options.sample and any(self._nodes[parent].config.get("event_time") for parent in node.parents):
            return "--sample"
        return None

    def _recorded(self, node: Built) -> str | None:
        context = self._context
        if node.unique_id in self._built:
            return self._built[node.unique_id]
        is_elsewhere = context.options.favor_state and node.unique_id in context.deferred
        if is_elsewhere and node.unique_id not in context.selected:
            return None
        database, relation = context.database, context.relation_of(node)
        if not context.engine.capabilities.comments_on_views and (view := database.find(relation)) and view.is_view:
            found = _FILTER_ALIAS.search(database.connection().catalog.view_sql(view))  # its text holds the filter
            return found and ("--empty" if found[1] == "limit" else "--sample")
        found = _RECORDED.match(database.comment(relation))
        return found[1] if found else None
