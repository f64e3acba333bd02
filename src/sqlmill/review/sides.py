"""The two versions of a project, and where their nodes already are in the database."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Built, Node, Source
from sqlmill.jinja.invocation import Invocation
from sqlmill.review.guard import GuardedDatabase

DATA_TYPES = ("model", "seed", "snapshot", "function")
TEST_TYPES = ("test", "unit_test")


def has_rows(node: Node | None) -> bool:
    """Whether building it gives a table or a view."""
    return (
        isinstance(node, Built)
        and node.resource_type in ("model", "seed", "snapshot")
        and node.materialized not in ("ephemeral", "table_function")
    )


def label(node: Node) -> str:
    if isinstance(node, Source):
        return f"{node.source_name}.{node.name}"
    version = getattr(node, "version", None)
    return node.name if version is None else f"{node.name}.v{version}"


def descendants(children: Mapping[str, list[str]], unique_ids: Iterable[str]) -> set[str]:
    """With the nodes themselves."""
    pending = list(unique_ids)
    found = set(pending)
    while pending:
        new = set(children.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


class Sides:
    def __init__(
        self, base: Invocation, head: Invocation, production: Invocation | None, database: GuardedDatabase
    ) -> None:
        """`production` is the base as the target of --against names it."""
        self.base, self.head, self.database = base, head, database
        self.old, self.new = base.manifest.nodes, head.manifest.nodes
        # Noted now, since building moves nodes to scratch schemas.
        self.old_homes, self.new_homes = _homes(base), _homes(head)
        self.production = _homes(production) if production else None
        self._deferred = dict(head.deferred)
        head.deferred.clear()

    def node(self, unique_id: str) -> Node:
        return self.new.get(unique_id) or self.old[unique_id]

    def find(self, relation: Relation | None) -> Relation | None:
        try:
            return relation and self.database.find(relation)
        except DatabaseError:  # its database is out of reach
            if self.database.cancelled:
                raise
            return None

    def existing(self, unique_id: str) -> Relation | None:
        """Where a node has been built, if anywhere."""
        if not has_rows(self.node(unique_id)):
            return None
        places = (self.production or {}, self.new_homes, self._deferred, self.old_homes)
        return next(filter(None, (self.find(place.get(unique_id)) for place in places)), None)

    def name(self, unique_id: str) -> Relation:
        """One name for both versions of a node, so that their children's SQL can be compared."""
        return self.new_homes.get(unique_id) or self.old_homes[unique_id]


def _homes(invocation: Invocation) -> dict[str, Relation]:
    return {
        unique_id: invocation.relation_of(node)
        for unique_id, node in invocation.manifest.nodes.items()
        if isinstance(node, Source) or (isinstance(node, Built) and node.resource_type in DATA_TYPES)
    }
