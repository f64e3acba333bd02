"""What a rename must keep of each node apart from its SQL: its parents, configs, columns and the like."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from sqlmill.artifacts.semantic_manifest import time_spines
from sqlmill.graph.constraints import constraints_of
from sqlmill.graph.manifest import INPUTS_KEY, REFERABLE
from sqlmill.graph.nodes import Built, GenericTest, Json, Metric, Model, Node, SemanticModel, UnitTest
from sqlmill.metrics.definitions import elements_of, spine_columns
from sqlmill.project.config_keys import COLUMN_CONFIGS
from sqlmill.refactor.calls import referred_to
from sqlmill.refactor.column_uses import NOT_COLUMNS
from sqlmill.refactor.renamed import Intent
from sqlmill.workspace.workspace import Workspace


def successors(before: Workspace, after: Workspace, intent: Intent, moved: Mapping[str, str]) -> dict[str, Node]:
    """Each node as it is afterwards, by its earlier unique_id. A test's id changes, so its place in YAML tells."""

    def by_place(workspace: Workspace, is_before: bool) -> dict[tuple[object, int], Node]:
        found, seen = {}, Counter[object]()
        for unique_id, node in workspace.manifest.nodes.items():
            key: object = unique_id
            if declared := workspace.manifest.declarations.get(unique_id):
                key = node.resource_type, moved.get(declared.path, declared.path), tuple(declared.keys)
            elif is_before and unique_id in intent.models:
                key = unique_id.replace(f".{node.package_name}.{node.name}", f".{node.package_name}.{intent.new}", 1)
            seen[key] += 1
            found[key, seen[key]] = node
        return found

    later = by_place(after, False)
    return {node.unique_id: later[key] for key, node in by_place(before, True).items() if key in later}


class Facts:
    def __init__(self, workspace: Workspace, column: Callable[[str, str], str], node: Callable[[str], str]) -> None:
        """`column` gives the form in which to compare a text on a node's columns, and `node` that of a unique_id."""
        self._workspace, self._column, self._node = workspace, column, node
        self._spines = {spine.unique_id for spine in time_spines(workspace.manifest)}

    def of(self, node: Node) -> dict[str, object]:
        """Each under the words that a message has for it."""
        facts: dict[str, object] = {"parents": sorted(map(self._node, node.parents))}
        facts |= {f"config {key}": value for key, value in self._configs(node)}
        if isinstance(node, Built) and node.resource_type in REFERABLE:
            relation = self._workspace.relation_of(node)
            facts |= {"schema": (node.database, node.schema), "description": node.description}
            facts["sources that name the table"] = self._workspace.sources_at(relation)
            facts["table"] = node.alias
            facts["columns in YAML"] = [self._column(node.unique_id, name) for name in node.columns]
        if isinstance(node, Model):
            facts["constraints"] = [self._constraint(node, each) for each in constraints_of(node)]
            in_spine = spine_columns(node) if node.unique_id in self._spines else None
            facts["time spine columns"] = self._texts(node.unique_id, in_spine)
        elif isinstance(node, SemanticModel):
            facts["elements"] = [(each.name, self._column(node.parents[0], each.sql)) for each in elements_of(node)]
        elif isinstance(node, Metric) and node.type_params["metric_aggregation_params"]:
            model = self._workspace.manifest.nodes[node.parents[0]].parents[0]
            facts["expr"] = self._column(model, str(node.type_params["expr"] or node.name))
        elif isinstance(node, UnitTest):
            facts["fixtures"] = [self._fixture(node, each) for each in (*node.given, node.expect)]
        return facts

    def _configs(self, node: Node) -> Iterator[tuple[str, object]]:
        for key, value in node.config.items():
            if key == "meta":
                yield key, {name: item for name, item in (value or {}).items() if name != "renamed_columns"}
            elif key in COLUMN_CONFIGS:
                yield key, self._texts(node.unique_id, value)
            elif key not in (INPUTS_KEY, "alias") and not (key == "where" and isinstance(node, GenericTest)):
                yield key, value

    def _texts(self, unique_id: str, value: object) -> object:
        if isinstance(value, dict):
            return {key: item if key in NOT_COLUMNS else self._texts(unique_id, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._texts(unique_id, item) for item in value]
        return self._column(unique_id, value) if isinstance(value, str) else value

    def _constraint(self, node: Model, constraint: Json) -> object:
        parent = referred_to(self._workspace.manifest, constraint["to"] or "", node)
        own = [constraint.get("columns"), constraint["type"] != "foreign_key" and constraint["expression"]]
        return self._texts(node.unique_id, own), self._texts(
            parent.unique_id if parent else "", constraint["to_columns"]
        )

    def _fixture(self, test: UnitTest, fixture: Json) -> object:
        given = referred_to(self._workspace.manifest, fixture.get("input", ""), test)
        unique_id, rows = given.unique_id if given else test.parents[0], fixture["rows"]
        if isinstance(rows, list):
            return [[(self._column(unique_id, str(key)), value) for key, value in row.items()] for row in rows]
        return rows and self._column(unique_id, rows)
