"""What one run of nodes is given: a project, where its relations live, and where statements go."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from sqlmill.engines.database import Database
from sqlmill.engines.driver import Response
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.events import Reporter
from sqlmill.graph.compiled import Outputs
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, Json, Source
from sqlmill.project.options import Options
from sqlmill.workspace.workspace import Workspace


@dataclass(frozen=True, eq=False)
class RunContext:
    """A feature that needs other relations or another database makes a copy with `replace`."""

    workspace: Workspace
    database: Database
    selected: Set[str] = frozenset()
    # By unique_id: where the --state manifest says a node is, and where one is built before it is published.
    deferred: Mapping[str, Relation] = field(default_factory=dict)
    staging: Mapping[str, Relation] = field(default_factory=dict)
    deferred_nodes: Mapping[str, Json] = field(default_factory=dict)  # the entries of that manifest
    exports: Mapping[str, Callable[[RunContext], str]] = field(default_factory=dict)  # writes a saved query's SQL
    earlier_batches: Mapping[str, Json] = field(default_factory=dict)  # the `batch_results` that a retry goes on from
    # What the run gathers. A copy shares these.
    outputs: Outputs = field(default_factory=Outputs)
    graph: Json = field(default_factory=dict)  # Jinja's, in which packages keep their own data
    missing_rows: dict[str, str | None] = field(default_factory=dict)  # the flag that left a built node's rows out
    followers: dict[str, list[str]] = field(default_factory=dict)  # the ready tests that wait to share a test's pass
    # The tests that a pass found no rows for: the SQL that this holds for, and the answer that it would have had.
    empty_tests: dict[str, tuple[str, Response]] = field(default_factory=dict)

    @cached_property
    def manifest(self) -> Manifest:
        return self.workspace.manifest

    @cached_property
    def engine(self) -> Engine:
        return self.workspace.engine

    @cached_property
    def options(self) -> Options:
        return self.workspace.options

    @cached_property
    def reporter(self) -> Reporter:
        return self.workspace.reporter

    def relation_of(self, node: Built | Source) -> Relation:
        """Where this run builds a node."""
        staged = self.staging.get(node.unique_id)
        return staged.replace() if staged else self.workspace.relation_of(node)

    def relation_to_read(self, node: Built | Source) -> Relation:
        if isinstance(node, Built) and node.is_ephemeral:
            return self.engine.relation(identifier=self.workspace.cte_name(node), type="cte").quote(identifier=False)
        relation = self.relation_of(node)
        if deferred := self.deferred.get(node.unique_id):
            favoured = self.options.favor_state and node.unique_id not in self.selected
            if favoured or self.database.find(relation) is None:
                return deferred.replace()
        return relation
