"""Which tests gain from sharing one pass over their relation."""

from __future__ import annotations

import re
from enum import IntEnum

from sqlmill.context.run_context import RunContext
from sqlmill.graph.nodes import Code, GenericTest, Node
from sqlmill.sql.volatility import RANDOM
from sqlmill.workspace.macros import UserMacro

Group = tuple[str, str]  # the unique_id of what is tested, and the tests' `where`
COUNTED = ("not_null", "accepted_values", "unique")  # the built-in tests that an aggregate can stand for
EXPENSIVE = re.compile(r"\b(?:join\s|(?:group|order)\s+by\b|over\s*\(|(?:distinct|union|intersect|except)\b)", re.I)
_JUDGING_STEPS = ("get_where_subquery", "get_test_sql", "get_limit_subquery_sql", "get_limit_sql")


class Reading(IntEnum):
    """What it takes to read a relation. A view has the highest value of its own SQL and its parents."""

    SCAN = 0
    EXPENSIVE = 1  # it joins, groups or sorts
    RANDOM = 2  # a test that fails in the pass runs again, so random rows would give it two chances


def tested_by(test: GenericTest) -> str:
    """The unique_id of the node that a test is declared on."""
    sources = [parent for parent in test.parents if parent.startswith("source.")]  # it may name a model too
    return test.attached_node or (sources or test.parents or [""])[-1]


class TestGroups:
    def __init__(self, context: RunContext) -> None:
        workspace, capabilities = context.workspace, context.engine.capabilities
        self._context, self._readings = context, dict[str, Reading]()
        self._combines_scans = capabilities.combines_tests_of_tables
        self._is_on = (
            capabilities.combines_tests
            and workspace.flag("combine_tests", True)
            and not (context.options.empty or context.options.sample)
            and not isinstance(workspace.macros.materialization("test"), UserMacro)
        )

    def group_of(self, node: Node) -> Group | None:
        """What a test has in common with those that read the same rows. None: it runs alone."""
        if not (self._is_on and isinstance(node, GenericTest)):
            return None
        config, name, macros = node.config, node.test_metadata["name"], self._context.workspace.macros
        tested = self._context.manifest.nodes.get(tested_by(node))
        if tested is None or (reading := self.reading(tested)) is Reading.RANDOM:
            return None
        if reading is Reading.SCAN and not (self._combines_scans and name in COUNTED):
            return None
        if reading is Reading.SCAN and name == "unique" and _may_have_index(tested):
            return None
        if config.get("sql_header") or node.materialized != "test":
            return None
        if any(macros.is_overridden(step, node.package_name) for step in (f"test_{name}", *_JUDGING_STEPS)):
            return None
        return tested.unique_id, str(config.get("where") or "")

    def reading(self, node: Node) -> Reading:
        if not isinstance(node, Code) or node.materialized not in ("view", "ephemeral"):
            return Reading.SCAN
        if node.unique_id not in self._readings:
            sql, nodes = self._text(node), self._context.manifest.nodes
            found = Reading.RANDOM if RANDOM.search(sql) else Reading(bool(EXPENSIVE.search(sql)))
            for parent in node.parents:
                found = max(found, self.reading(nodes[parent]))
            self._readings[node.unique_id] = found
        return self._readings[node.unique_id]

    def _text(self, node: Code) -> str:
        compiled = self._context.outputs.compiled.get(node.unique_id)
        return compiled.sql if compiled else self._context.manifest.text_of(node)


def _may_have_index(node: Node) -> bool:
    """An index on the column answers `unique` for less than any scan."""
    config = node.config
    has_contract = (config.get("contract") or {}).get("enforced")
    is_indexed = config.get("indexes") or has_contract or any("index" in hook["sql"].lower() for hook in node.hooks)
    return node.resource_type == "source" or bool(is_indexed)
