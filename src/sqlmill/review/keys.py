"""What a project says identifies a node's rows."""

from __future__ import annotations

from collections.abc import Iterator

from sqlmill.builtins.incremental_sql import key_parts
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, GenericTest, Model

_UNIQUE = ("primary_key", "unique")
_KEY_TESTS = {
    "unique": "column_name",
    "primary_key": "column_names",
    "unique_combination_of_columns": "combination_of_columns",
    "expect_column_values_to_be_unique": "column_name",
    "expect_compound_columns_to_be_unique": "column_list",
}


class Keys:
    def __init__(self, *manifests: Manifest) -> None:
        self._manifests = manifests
        self._tested: dict[str, list[list[str]]] = {}
        for manifest in manifests:
            for test in manifest.nodes.values():
                if isinstance(test, GenericTest) and test.attached_node:
                    argument = _KEY_TESTS.get(test.test_metadata["name"], "")
                    if columns := test.test_metadata["kwargs"].get(argument):
                        self._tested.setdefault(test.attached_node, []).append(key_parts(columns))

    def of(self, unique_id: str) -> list[list[str]]:
        """The likeliest first. Any of them may turn out not to hold."""
        nodes = [node for each in self._manifests if isinstance(node := each.nodes.get(unique_id), Built)]
        return [key for node in nodes for key in _declared(node)] + self._tested.get(unique_id, [])


def _declared(node: Built) -> Iterator[list[str]]:
    if key := key_parts(node.config.get("unique_key") or []):
        if node.resource_type == "snapshot":  # it holds a row for each version
            names = node.config.get("snapshot_meta_column_names") or {}
            yield [*key, names.get("dbt_valid_from") or "dbt_valid_from"]
            yield [names.get("dbt_scd_id") or "dbt_scd_id"]
        else:
            yield key
    for kind in _UNIQUE:
        for constraint in node.constraints if isinstance(node, Model) else []:
            if constraint["type"] == kind and constraint.get("columns"):
                yield list(constraint["columns"])
        for name, column in node.columns.items():
            if any(constraint["type"] == kind for constraint in column.get("constraints") or []):
                yield [name]
