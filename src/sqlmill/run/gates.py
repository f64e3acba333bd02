"""Which tests must pass before which relations are published, under --test-first."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from sqlmill.graph.manifest import REFERABLE
from sqlmill.graph.nodes import Node
from sqlmill.run.order import Edges, topological


class Gate(NamedTuple):
    """Relations that are staged together, and are all published if all the tests pass. Each list is in order."""

    step: str  # the id, in the graph, of their publication
    members: list[str]
    tests: list[str]


def plan_gates(
    nodes: Mapping[str, Node], edges: Edges, selected: Collection[str], has_readers: Callable[[Node], bool]
) -> tuple[list[Gate], Edges]:
    """The gates of a build, and its edges with a step for each gate's publication.

    `has_readers` tells whether a view exists already, and so shows its parents' rows once they are published.
    """
    units = _Units(nodes, _reading_edges(nodes, edges, selected), selected)
    order = {unique_id: index for index, unique_id in enumerate(topological(units.edges))}
    parents: Edges = {unique_id: [] for unique_id in order}
    for unique_id in reversed(order):
        if unique_id in selected and nodes[unique_id].resource_type in REFERABLE:
            for child in units.edges[unique_id]:
                parents[child].append(unique_id)
    tests = [key for key in order if key in selected and nodes[key].resource_type == "test"]
    for test in sorted(tests, key=lambda test: len(parents[test])):
        for parent in parents[test]:
            units.join(test, parent)
    for view in reversed(order):
        if units.is_view(view) and len(units.of[view]) > 1 and has_readers(nodes[view]):
            for parent in parents[view]:
                units.join(view, parent)
    gates, gated = [], dict(units.edges)
    for unit in {id(unit): unit for unit in units.of.values() if len(unit) > 1}.values():
        inside = sorted(unit, key=order.__getitem__)
        members = [key for key in inside if nodes[key].resource_type in REFERABLE]
        gate = Gate(f"publication.{members[0]}", members, [key for key in inside if key not in members])
        gated[gate.step] = list({child: None for key in inside for child in gated[key] if child not in unit})
        for key in inside:
            gated[key] = [child for child in gated[key] if child in unit] + [gate.step]
        gates.append(gate)
    return gates, gated


def _reading_edges(nodes: Mapping[str, Node], edges: Edges, selected: Collection[str]) -> Edges:
    """The edges, but through ephemeral models, and with no wait for a table that this run leaves as it is."""
    direct: Edges = {}
    for unique_id in reversed(topological(edges)):
        found: dict[str, None] = {}
        for child in edges[unique_id]:
            found |= dict.fromkeys(direct[child] if nodes[child].is_ephemeral else [child])
        if unique_id not in selected and nodes[unique_id].materialized in ("table", "incremental", "snapshot"):
            found = {child: None for child in found if nodes[child].resource_type != "test"}
        direct[unique_id] = list(found)
    return {key: [] if nodes[key].is_ephemeral else found for key, found in direct.items()}


class _Units:
    """Sets of nodes that are published as one. The graph of the sets stays free of cycles."""

    def __init__(self, nodes: Mapping[str, Node], edges: Edges, selected: Collection[str]) -> None:
        self._nodes, self.edges, self._selected = nodes, edges, selected
        self.of = {unique_id: {unique_id} for unique_id in edges}
        self._parents: Edges = {unique_id: [] for unique_id in edges}
        for unique_id, children in edges.items():
            for child in children:
                self._parents[child].append(unique_id)

    def is_view(self, unique_id: str) -> bool:
        return unique_id in self._selected and self._nodes[unique_id].materialized == "view"

    def join(self, reader: str, parent: str) -> None:
        """Make one unit of the two nodes' units, unless something in one needs the other to be published."""
        first, second = self.of[reader], self.of[parent]
        if first is second or self._nodes[parent].meta_setting("test_first") is False:
            return
        # A view's unit tests come between it and its parents.
        between = [self.of[key] for key in self._parents[reader] if self._is_unit_test(key) and self.is_view(reader)]
        first = first.union(*between)
        is_simple = len(first) == 1 and len(self._parents[reader]) == 1
        if is_simple or not (self._awaits(first, second) or self._awaits(second, first)):
            second |= first
            self.of |= dict.fromkeys(first, second)

    def _is_unit_test(self, unique_id: str) -> bool:
        return unique_id in self._selected and self._nodes[unique_id].resource_type == "unit_test"

    def _may_read_staged(self, unique_id: str) -> bool:
        # A table may not: it could store the passing name of a parent, or outlive a parent that fails.
        return self.is_view(unique_id) or self._nodes[unique_id].resource_type in ("test", "unit_test")

    def _awaits(self, later: set[str], earlier: set[str]) -> bool:
        """Whether something in `later` cannot start until `earlier` is published."""
        pending, seen = list(earlier), set(earlier)
        for key in pending:
            for child in self.edges[key]:
                if child in later:
                    needs_published = not self._may_read_staged(child) and self._nodes[key].resource_type != "test"
                    if needs_published or key not in earlier:
                        return True
                elif child not in seen:
                    seen |= self.of[child]
                    pending += self.of[child]
        return False
