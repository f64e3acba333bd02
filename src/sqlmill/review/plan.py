"""Which nodes each side builds, and where both read the rest from."""

from __future__ import annotations

from collections.abc import Iterable

from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Source
from sqlmill.jinja.invocation import Invocation
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import DATA_TYPES, Sides


class Plan:
    def __init__(self, sides: Sides, compared: set[str]) -> None:
        self._sides, self.compared = sides, compared
        self.head_builds: set[str] = set()  # with the unchanged parents that are built once, for both sides
        self.base_builds: set[str] = set()
        self.inputs: dict[str, Relation | None] = {}  # unchanged parents, and where each exists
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
            elif is_shared and (found := sides.existing(unique_id)):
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
        database, production = sides.database, sides.production or {}
        for invocation, side, builds in ((sides.head, "new", self.head_builds), (sides.base, "old", self.base_builds)):
            for unique_id, node in invocation.manifest.nodes.items():
                if isinstance(node, Source):
                    was = sides.old_homes.get(unique_id)
                    if unique_id in production and was == invocation.relation_of(node):
                        node.database, node.schema, identifier = production[unique_id].path  # type: ignore[assignment]
                        node.identifier = identifier or node.identifier
                elif not isinstance(node, Built) or node.resource_type not in DATA_TYPES or node.is_ephemeral:
                    continue
                elif unique_id in builds:
                    schema = scratch.schema(database, side, invocation.relation_of(node))
                    _move(
                        invocation,
                        node,
                        invocation.relation_of(node).replace(database=database.engine.database, schema=schema),
                    )
                elif unique_id in self.inputs:
                    shared = sides.new[unique_id]
                    assert isinstance(shared, Built)
                    _move(invocation, node, self.inputs[unique_id] or sides.head.relation_of(shared))
                elif invocation is sides.base and unique_id in production:
                    _move(invocation, node, production[unique_id])
            invocation.graph.clear()
            invocation.selected = set(builds)


def _move(invocation: Invocation, node: Built, relation: Relation) -> None:
    node.database, node.schema, node.alias = relation.database, relation.schema or "", relation.identifier or ""
    node.config = node.config | {"quoting": relation.quote_policy._asdict()}
    node.relation_name = invocation.relation_of(node).render()
