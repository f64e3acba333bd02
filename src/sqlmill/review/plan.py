"""Which nodes each side builds, and where both read the rest from."""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Source
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import DATA_TYPES, Sides
from sqlmill.workspace.invocation import Invocation


class Plan:
    def __init__(self, sides: Sides, compared: set[str]) -> None:
        self._sides, self.compared = sides, compared
        self.head_builds: set[str] = set()  # with the unchanged parents that are built once, for both sides
        self.base_builds: set[str] = set()
        self.inputs: dict[str, Relation | None] = {}  # unchanged parents, and where each is read if not built
        self._seen: set[tuple[str, bool]] = set()

    def need(self, unique_ids: Iterable[str], on_head: bool) -> None:
        sides = self._sides
        pending = [(unique_id, on_head) for unique_id in unique_ids]
        for unique_id, is_head in pending:
            node = (sides.new if is_head else sides.old).get(unique_id)
            if node is None or (unique_id, is_head) in self._seen:
                continue
            self._seen.add((unique_id, is_head))
            current = sides.new.get(unique_id)
            is_shared = unique_id not in self.compared and isinstance(current, Built) and not current.is_ephemeral
            if isinstance(node, Source):
                self.inputs[unique_id] = sides.name(unique_id)
                if sides.is_mirrored(unique_id, sides.head if is_head else sides.base):
                    pending.append((sides.mirrors[unique_id], is_head))
                continue
            if not isinstance(node, Built) or node.resource_type not in DATA_TYPES:
                pending += [(parent, is_head) for parent in node.parents]
                continue
            if node.is_ephemeral:
                if unique_id not in self.compared:
                    self.inputs.setdefault(unique_id, sides.name(unique_id))
            elif is_shared and not is_head:
                pending.append((unique_id, True))
                continue
            elif is_shared and (found := sides.trusted(unique_id)):
                self.inputs[unique_id] = found
                continue
            elif is_head:
                self.head_builds.add(unique_id)
                if is_shared:
                    self.inputs[unique_id] = None
            elif sides.production is None:
                self.base_builds.add(unique_id)
            else:
                continue
            pending += [(parent, is_head) for parent in node.parents]

    def relocate(self, scratch: Scratch) -> None:
        """Rename the nodes, so that ref() and `this` mean the planned relations whatever the project's macros say."""
        sides = self._sides
        for invocation, side, builds in ((sides.head, "new", self.head_builds), (sides.base, "old", self.base_builds)):
            nodes = invocation.manifest.nodes
            for unique_id, node in nodes.items():
                if not isinstance(node, Built) or node.resource_type not in DATA_TYPES or node.is_ephemeral:
                    continue
                home = invocation.relation_of(node)
                if unique_id in builds:
                    schema = scratch.schema(sides.database, side, home)
                    _move(invocation, node, home.replace(database=invocation.engine.database, schema=schema))
                elif place := self._place(unique_id, invocation):
                    _move(invocation, node, place)
            for node in nodes.values():
                if isinstance(node, Source) and (place := self._place_of_source(node, invocation)):
                    _move(invocation, node, place)
            invocation.graph.clear()
            invocation.selected = set(builds)

    def _place(self, unique_id: str, invocation: Invocation) -> Relation | None:
        """Of a node that this side does not build."""
        sides = self._sides
        if unique_id in self.inputs and isinstance(shared := sides.new.get(unique_id), Built):
            return self.inputs[unique_id] or sides.head.relation_of(shared)
        return (sides.production or {}).get(unique_id) if invocation is sides.base else None

    def _place_of_source(self, source: Source, invocation: Invocation) -> Relation | None:
        sides, unique_id = self._sides, source.unique_id
        if sides.is_mirrored(unique_id, invocation):
            mirrored = invocation.manifest.nodes[sides.mirrors[unique_id]]
            return invocation.relation_of(mirrored) if isinstance(mirrored, Built) else None
        is_unchanged = sides.old_homes.get(unique_id) == invocation.relation_of(source)
        return (sides.production or {}).get(unique_id) if is_unchanged else None


def _move(invocation: Invocation, node: Built | Source, relation: Relation) -> None:
    node.database, node.schema = relation.database, relation.schema or ""
    if isinstance(node, Source):
        node.identifier, node.quoting = relation.identifier or "", relation.quote_policy._asdict()
    else:
        node.alias, node.config = relation.identifier or "", node.config | {"quoting": relation.quote_policy._asdict()}
    node.relation_name = invocation.relation_of(node).render()
