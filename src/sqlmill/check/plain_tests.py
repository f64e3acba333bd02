"""dbt's own tests of a column that is known to exist. They hold no mistake, so they need not be compiled."""

from __future__ import annotations

from collections.abc import Mapping

from sqlmill.context.generic_tests import plain_ref
from sqlmill.context.run_context import RunContext
from sqlmill.graph.nodes import GenericTest, Node
from sqlmill.sql.analysis.dialects import rules_for
from sqlmill.sql.analysis.values import NodeAnalysis

_ARGUMENTS = {
    "not_null": {"model", "column_name"},
    "unique": {"model", "column_name"},
    "accepted_values": {"model", "column_name", "values"},
    "relationships": {"model", "column_name", "to", "field"},
}


class PlainTests:
    def __init__(self, context: RunContext, analysis: Mapping[str, NodeAnalysis]) -> None:
        self._context, self._analysis = context, analysis
        self._rules = rules_for(context.engine.dialect.name)

    def is_right(self, test: Node) -> bool:
        """Once its parents are analysed. False says only that the test has to be read."""
        if not (isinstance(test, GenericTest) and test.attached_node):
            return False
        name, arguments = test.test_metadata["name"], test.test_metadata["kwargs"]
        if test.test_metadata["namespace"] or test.config.get("where") or arguments.keys() != _ARGUMENTS.get(name):
            return False
        steps = f"test_{name}", "get_where_subquery", "should_store_failures"
        macros, package = self._context.workspace.macros, test.package_name
        if any(macros.is_overridden(step, package) for step in steps) or macros.find("ref", package):
            return False
        if name == "accepted_values" and not _are_plain(arguments["values"]):
            return False
        if name == "relationships":
            other = next((key for key in test.parents if key != test.attached_node), test.attached_node)
            if not (plain_ref(arguments["to"]) and self._has(other, arguments["field"])):
                return False
        return self._has(test.attached_node, arguments["column_name"])

    def _has(self, unique_id: str, column: object) -> bool:
        rules, analysis = self._rules, self._analysis.get(unique_id)
        if not (analysis and isinstance(column, str) and column.isidentifier()) or column.lower() in rules.reserved:
            return False
        return rules.spelling(column) in analysis.selected


def _are_plain(values: object) -> bool:
    """Whether they are words and numbers, with no Jinja, no call and nothing to escape."""
    return isinstance(values, list) and bool(values) and not any(set(str(value)) & set("{('\\") for value in values)
