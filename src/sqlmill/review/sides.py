"""The two versions of a project, and where their nodes already are in the database."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Built, Node, Source
from sqlmill.graph.walking import reachable
from sqlmill.review.guard import GuardedDatabase
from sqlmill.workspace.workspace import Workspace

DATA_TYPES = ("model", "seed", "snapshot", "function")
TEST_TYPES = ("test", "unit_test")
REBUILT = ("table", "view", "materialized_view", "dynamic_table", "interactive_table", "external")


def has_rows(node: Node | None) -> bool:
    """Whether building it gives a table or a view."""
    return (
        isinstance(node, Built)
        and node.resource_type in ("model", "seed", "snapshot")
        and node.materialized not in ("ephemeral", "table_function")
    )


def keeps_rows(node: Node | None) -> bool:
    """Whether a run may build on the rows that it already holds, as a custom materialization may too."""
    return isinstance(node, Built) and has_rows(node) and node.materialized not in (*REBUILT, "seed")


def short(relation: Relation) -> str:
    return f"{relation.schema}.{relation.identifier}"


def descendants(children: Mapping[str, list[str]], unique_ids: Iterable[str]) -> set[str]:
    """With the nodes themselves."""
    return set(reachable(unique_ids, lambda key: children.get(key, ())))


class Sides:
    def __init__(
        self,
        base: Workspace,
        head: Workspace,
        production: Workspace | None,
        database: GuardedDatabase,
        deferred: Mapping[str, Relation],
    ) -> None:
        """`production` is the base as the target of --against names it."""
        self.base, self.head, self.database = base, head, database
        self.old, self.new = base.manifest.nodes, head.manifest.nodes
        self.old_relations, self.new_relations = _relations_by_id(base), _relations_by_id(head)
        self.production = _relations_by_id(production) if production else None
        self._deferred = deferred
        self.children = head.manifest.children()
        self.built_sources = self._built_sources()

    def _built_sources(self) -> dict[str, str]:
        """Sources that are the relation of one of the project's own nodes, as when seeds stand in for raw data."""
        built_sources = {}
        for unique_id, usual in self.new_relations.items():
            for source in self.head.sources_at(usual) if has_rows(self.new[unique_id]) else ():
                if unique_id not in descendants(self.children, [source]):
                    built_sources[source] = unique_id
                    self.children[unique_id].append(source)
        return built_sources

    def is_built_source(self, source: str, workspace: Workspace) -> bool:
        relations_by_id = self.new_relations if workspace is self.head else self.old_relations
        places = [relations_by_id.get(source), relations_by_id.get(self.built_sources.get(source, ""))]
        keys = [self.database.key(place) for place in places if place]
        return len(keys) == 2 and keys[0] == keys[1]

    def order(self, workspace: Workspace) -> dict[str, list[str]]:
        """The nodes that wait for each node."""
        if workspace is self.head:
            return self.children
        children = workspace.manifest.children()
        for source, unique_id in self.built_sources.items():
            if self.is_built_source(source, workspace) and unique_id not in descendants(children, [source]):
                children[unique_id].append(source)
        return children

    def node(self, unique_id: str) -> Node:
        return self.new.get(unique_id) or self.old[unique_id]

    def find(self, relation: Relation | None) -> Relation | None:
        try:
            return relation and self.database.find(relation)
        except DatabaseError:  # its database is out of reach
            if self.database.cancelled:
                raise
            return None

    def trusted(self, unique_id: str) -> Relation | None:
        """The relation that --against or --defer says to read for a node, if it exists.

        Nothing in a warehouse shows which code built a table, from which rows, so no other stands in for a build.
        """
        if not has_rows(self.node(unique_id)):
            return None
        places = (self.production or {}, self._deferred)
        return next(filter(None, (self.find(place.get(unique_id)) for place in places)), None)

    def stored(self, unique_id: str) -> Relation | None:
        """The table that a node's next run would build on."""
        if not has_rows(self.old.get(unique_id)):
            return None
        found = self.trusted(unique_id)
        if found is None and self.production is None:
            found = self.find(self.old_relations[unique_id])
        return found if found and found.is_table else None

    def name(self, unique_id: str) -> Relation:
        """One name for both versions of a node, so that their children's SQL can be compared."""
        return self.new_relations.get(unique_id) or self.old_relations[unique_id]


def _relations_by_id(workspace: Workspace) -> dict[str, Relation]:
    return {
        unique_id: workspace.relation_of(node)
        for unique_id, node in workspace.manifest.nodes.items()
        if isinstance(node, Source) or (isinstance(node, Built) and node.resource_type in DATA_TYPES)
    }
