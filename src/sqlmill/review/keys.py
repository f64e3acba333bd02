"""What identifies a node's rows: as the project says, or as the rows suggest."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from sqlmill.builtins.incremental_sql import key_parts
from sqlmill.engines.connection import Connection
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, GenericTest, Model
from sqlmill.review.columns import Side, pair_up
from sqlmill.review.diff import check_key
from sqlmill.review.report import Diff

_UNIQUE = ("primary_key", "unique")
_LIKE_A_KEY = re.compile(r"(?:^|_)(?:id|key|pk|sk|code)$", re.I)
_WIDEST_SUGGESTED = 4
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


def suggest_key(connection: Connection, diff: Diff, before: Side, after: Side) -> list[str]:
    """One column, or the first few, that would pair some of the rows that differ. It needs the diff's profiles."""
    rows, paired = (diff.rows_before or 0, diff.rows_after), min(diff.added, diff.removed)
    pairs = {pair.after.name: pair for pair in pair_up(before.columns, after.columns) if pair.family != "float"}
    distinct: dict[str, tuple[int, int]] = {}
    changed: dict[str, int] = {}
    for column in diff.columns if min(rows) > 1 else ():
        old, new, count = column.before, column.after, column.at_least_changed or 0
        if column.name in pairs and old and new and not (old.nulls or new.nulls) and count < max(paired, 1):
            distinct[column.name], changed[column.name] = (old.distinct, new.distinct), count
    if unique := [name for name in distinct if distinct[name] == rows]:
        return [min(unique, key=lambda name: (not _LIKE_A_KEY.search(name), changed[name]))]
    for width in range(2, min(len(distinct), _WIDEST_SUGGESTED) + 1):
        key = list(distinct)[:width]
        has_room = all(math.prod(distinct[name][side] for name in key) >= rows[side] for side in (0, 1))
        if has_room and check_key(connection, before, after, [pairs[name] for name in key]):
            return key
    return []
