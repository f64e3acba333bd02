"""Which nodes each side builds, and where both read the rest from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from sqlmill.context.run_context import RunContext
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Source
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import DATA_TYPES, Sides
from sqlmill.workspace.workspace import Workspace


class Placed(NamedTuple):
    base: RunContext
    head: RunContext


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
                if sides.is_built_source(unique_id, sides.head if is_head else sides.base):
                    pending.append((sides.built_sources[unique_id], is_head))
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

    def place(self, scratch: Scratch) -> Placed:
        """Each side with other names, so that ref() and `this` mean the planned relations whatever its macros say."""
        head = self._placed(self._sides.head, "new", self.head_builds, scratch, {})
        nodes = head.manifest.nodes
        shared = {key: head.relation_of(node) for key in self.inputs if isinstance(node := nodes.get(key), Built)}
        return Placed(self._placed(self._sides.base, "old", self.base_builds, scratch, shared), head)

    def _placed(
        self, workspace: Workspace, side: str, builds: set[str], scratch: Scratch, shared: dict[str, Relation]
    ) -> RunContext:
        sides, nodes = self._sides, workspace.manifest.nodes
        production = sides.production or {}
        moved: dict[str, Built | Source] = {}
        for unique_id, node in nodes.items():
            if not isinstance(node, Built) or node.resource_type not in DATA_TYPES or node.is_ephemeral:
                continue
            usual, place = workspace.relation_of(node), None
            if unique_id in builds:
                schema = scratch.schema(sides.database, side, usual)
                place = usual.replace(database=workspace.engine.database, schema=schema)
            elif unique_id in self.inputs and isinstance(sides.new.get(unique_id), Built):
                place = self.inputs[unique_id] or shared.get(unique_id)
            elif workspace is sides.base:
                place = production.get(unique_id)
            if place:
                moved[unique_id] = _moved(node, place)
        for unique_id, node in nodes.items():
            if not isinstance(node, Source):
                continue
            if sides.is_built_source(unique_id, workspace):
                builder = moved.get(sides.built_sources[unique_id]) or nodes[sides.built_sources[unique_id]]
                place = workspace.relation_of(builder) if isinstance(builder, Built) else None
            else:
                is_unchanged = sides.old_relations.get(unique_id) == workspace.relation_of(node)
                place = production.get(unique_id) if is_unchanged else None
            if place:
                moved[unique_id] = _moved(node, place)
        manifest = workspace.manifest.with_nodes(moved.values())
        return RunContext(dataclasses.replace(workspace, manifest=manifest), sides.database, builds)


def _moved(node: Built | Source, relation: Relation) -> Built | Source:
    name, quoting = relation.identifier or "", relation.quote_policy._asdict()
    node = replace(node, database=relation.database, schema=relation.schema or "", relation_name=relation.render())
    if isinstance(node, Source):
        return replace(node, identifier=name, quoting=quoting)
    return replace(node, alias=name, config=node.config | {"quoting": quoting})
