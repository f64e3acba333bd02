"""How far the edits reach, column by column. What is unknown counts as affected."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

import msgspec

from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Built, Code, Source
from sqlmill.review.edits import Edit, Edits
from sqlmill.review.hooks import hook_text
from sqlmill.review.rendering import Renderer
from sqlmill.review.sides import DATA_TYPES, descendants, has_rows, keeps_rows
from sqlmill.sql.analysis.changes import Change, classify_change, propagate
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import NodeAnalysis, Query, Relation
from sqlmill.sql.unrendered import CHANGES_ROWS

_UNKNOWN = Change("unknown")
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/|\{#.*?#\}", re.S)
_QUALIFIED = re.compile(r"""(\b\w+|schema\s*\}\})["`]?\.(?=["`]?(\w+))""")
_BARE = re.compile(r"""\b(?:from|join)\s+["`]?(\w+)\b(?!["`]?\s*[.(])""")
_CTE = re.compile(r"""\b(\w+)["`]?\s*(?:\([\w\s,"`]*\)\s*)?\bas\s*(?:not\s+)?(?:materialized\s*)?\(""")


class Reach:
    def __init__(self, edits: Edits, edited: dict[str, Edit]) -> None:
        self._edits, self._edited, self.sides = edits, edited, edits.sides
        self._dialect, self._children = self.sides.head.engine.dialect.name, self.sides.children
        self._stored: dict[str, Relation] = {}
        self.changes: dict[str, Change] = {}
        # Nodes that read another by its name in the database, which no build can point at a scratch schema.
        self.unlinked: dict[str, list[str]] = {}
        self._spread()

    def _is_data(self, unique_id: str) -> bool:
        node = self.sides.node(unique_id)
        return isinstance(node, Source) or node.resource_type in DATA_TYPES

    def _spread(self) -> None:
        sides = self.sides
        own = {key: _UNKNOWN for key in sides.new.keys() ^ sides.old.keys() if self._is_data(key)}
        for unique_id, edit in self._edited.items():
            if edit.is_opaque or edit.changes_later_runs or edit.changes_hooks:
                own[unique_id] = _UNKNOWN if isinstance(sides.new[unique_id], Code) else Change("model-wide")
        rewritten = [key for key, edit in self._edited.items() if edit.changes_sql and key not in own]
        analysed: set[str] = set()
        before: dict[str, NodeAnalysis] = {}
        after: dict[str, NodeAnalysis] = {}
        while own or rewritten:
            within = set(filter(self._is_data, descendants(self._children, [*own, *rewritten])))
            if within != analysed:
                analysed = within
                old, new = (self._to_analyse(renderer, within) for renderer in (self._edits.before, self._edits.after))
                before = analyze(self._dialect, *old)
                after = before if new == old else analyze(self._dialect, *new)
            own |= {key: self._classify(key, before, after) for key in rewritten if key not in own}
            self.changes = propagate(own, before, after)
            widened = {key: change for key in within if (change := self._hidden_effect(key, before, after))}
            widened |= {source: _UNKNOWN for source, builder in sides.built_sources.items() if builder in self.changes}
            widened |= dict.fromkeys(self._find_unlinked(), _UNKNOWN)
            if all(own.get(key) == change for key, change in widened.items()):
                return
            own |= widened

    def _to_analyse(self, renderer: Renderer, within: Iterable[str]) -> tuple[list[Query], list[Relation]]:
        """Parents outside the change are known by their SQL, or by their columns if they are not built here."""
        sides, nodes = self.sides, renderer.workspace.manifest.nodes
        pending = [key for key in within if key in nodes]
        inside, seen = set(pending), set(pending)
        queries, relations = [], []
        for unique_id in pending:
            node, name = nodes[unique_id], sides.name(unique_id).render()
            is_known = unique_id not in inside and (
                unique_id not in sides.built_sources if isinstance(node, Source) else sides.trusted(unique_id)
            )
            if is_known or not isinstance(node, Code):
                relations.append(self._columns(unique_id) if is_known else Relation(unique_id, name))
                continue
            sql = None if node.resource_type == "function" else renderer.of(node).sql
            has_more = node.resource_type == "snapshot" or bool(node.config.get("post-hook"))
            asked = sql is not None and renderer.of(node).asked_database
            queries.append(Query(unique_id, name, sql, node.parents, may_have_more=has_more, provisional=asked))
            pending += [parent for parent in node.parents if parent not in seen and self._is_data(parent)]
            seen.update(node.parents)
        return queries, relations

    def _columns(self, unique_id: str) -> Relation:
        if unique_id not in self._stored:
            sides = self.sides
            try:
                columns = sides.database.connection().catalog.columns(sides.trusted(unique_id) or sides.name(unique_id))
            except DatabaseError:  # the build says what is wrong with it
                columns = []
            names = [column.name for column in columns]
            self._stored[unique_id] = Relation(unique_id, sides.name(unique_id).render(), names, bool(names))
        return self._stored[unique_id]

    def _classify(self, unique_id: str, before: dict[str, NodeAnalysis], after: dict[str, NodeAnalysis]) -> Change:
        old, new = self.sides.old[unique_id], self.sides.new[unique_id]
        assert isinstance(old, Code) and isinstance(new, Code)
        if new.resource_type == "function":
            return _UNKNOWN
        parents = []
        for parent in filter(self._is_data, dict.fromkeys([*old.parents, *new.parents])):
            known = [side[parent] for side in (before, after) if parent in side]
            names = [[column.name for column in each.columns] for each in known]
            is_complete = all(each.complete for each in known) and names[0] == names[-1]
            parents.append(Relation(parent, self.sides.name(parent).render(), names[-1], is_complete))
        was, now = self._edits.before.of(old).sql, self._edits.after.of(new).sql
        return classify_change(was or "", now or "", self._dialect, parents)

    def _hidden_effect(
        self, unique_id: str, before: dict[str, NodeAnalysis], after: dict[str, NodeAnalysis]
    ) -> Change | None:
        """What a change can do to a node beyond what its SQL shows."""
        node, change = self.sides.node(unique_id), self.changes.get(unique_id)
        if not isinstance(node, Code) or unique_id not in after or (change and change.kind == "unknown"):
            return None
        parents = [self.changes[parent] for parent in node.parents if parent in self.changes]
        # A key, a strategy, an is_incremental() branch or a hook can read any column, and choose rows by it.
        if (change.kind != "model-wide" if change else parents) and (keeps_rows(node) or self._has_row_hooks(node)):
            return msgspec.structs.replace(change or _UNKNOWN, kind="model-wide")
        if parents and self._edits.after.of(node).asked_database:
            return _UNKNOWN  # its SQL is written from what a parent holds
        if change is None and parents:
            # A column that only an unused CTE reads, or a name that becomes ambiguous, still breaks it.
            lost = {name.lower() for parent in parents for name in parent.removed}
            words = set(re.findall(r"\w+", (self._edits.after.of(node).sql or "").lower()))
            if lost & words or len(after[unique_id].findings) > len(before.get(unique_id, after[unique_id]).findings):
                return _UNKNOWN
        return None

    def _has_row_hooks(self, node: Code) -> bool:
        text = hook_text(node)
        return any(map(CHANGES_ROWS.search, [text, *self._edits.after.sources(text, node.package_name).values()]))

    def _find_unlinked(self) -> list[str]:
        sides = self.sides
        for unique_id in self.changes:
            if has_rows(sides.old.get(unique_id)):
                for source in sides.head.sources_at(sides.old_relations[unique_id]):
                    if source not in sides.built_sources and unique_id not in descendants(self._children, [source]):
                        self.unlinked[source] = [unique_id]
        self.unlinked |= self.read_by_name(sides.new, self.changes)
        return list(self.unlinked)

    def read_by_name(self, readers: Iterable[str], unique_ids: Iterable[str]) -> dict[str, list[str]]:
        """Which of the nodes each reader names without ref()."""
        sides, found = self.sides, {}
        names: dict[tuple[str, str], str] = {}
        for unique_id in unique_ids:
            if has_rows(sides.old.get(unique_id)):
                usual = sides.old_relations[unique_id]
                alias = str(usual.identifier).lower()
                names |= dict.fromkeys([(str(usual.schema).lower(), alias), ("", alias)], unique_id)
        for unique_id in readers if names else ():
            if isinstance(node := sides.new[unique_id], Code) and node.resource_type in DATA_TYPES:
                texts = [node.raw_code, *self._edits.after.macros(node).values()]
                if read := {names[name] for text in texts for name in _names_in(text) if name in names} - {unique_id}:
                    found[unique_id] = sorted(read)
        return found

    @cached_property
    def to_compare(self) -> set[str]:
        """An edit that the SQL shows to be harmless is built all the same, which proves it."""
        rewritten = (key for key, edit in self._edited.items() if edit.may_change_data)
        return {key for key in (*self.changes, *rewritten) if isinstance(self.sides.node(key), Built)}


@lru_cache(maxsize=20_000)
def _names_in(template: str) -> frozenset[tuple[str, str]]:
    """The tables that a text may name without ref(), as (schema, name). The schema is empty if it is not told."""
    text = _COMMENT.sub(" ", template).lower()
    qualified = {("" if schema.endswith("}") else schema, name) for schema, name in _QUALIFIED.findall(text)}
    return frozenset(qualified | {("", name) for name in {*_BARE.findall(text)} - {*_CTE.findall(text)}})
