"""Which models, seeds, snapshots and sources, and which of their columns, have tests and descriptions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from sqlmill.graph.nodes import Json

COVERED_TYPES = ("model", "seed", "snapshot", "source")


class Covered(Struct, frozen=True):
    tested: bool
    documented: bool


class NodeCoverage(Covered, frozen=True):
    columns: dict[str, Covered]


class Share(Struct, frozen=True):
    covered: int
    total: int

    @classmethod
    def of(cls, marks: Iterable[bool]) -> Share:
        listed = list(marks)
        return cls(sum(listed), len(listed))

    @property
    def percent(self) -> float:
        """Nothing is missing from an empty set."""
        return 100 * self.covered / self.total if self.total else 100.0


class Totals(Struct, frozen=True):
    tested_nodes: Share
    documented_nodes: Share
    tested_columns: Share
    documented_columns: Share


def coverage_of(nodes: Mapping[str, Json], columns: Mapping[str, Iterable[str]]) -> dict[str, NodeCoverage]:
    """`nodes` are entries of manifest.json, tests included. A node that `columns` lacks has those of its YAML."""
    tested: dict[str, set[str]] = {}
    for test in nodes.values():
        for subject in _subjects(test):
            tested.setdefault(subject, set()).update(map(folded, _columns_tested(test)))
    found = {}
    for unique_id, node in nodes.items():
        if node["resource_type"] in COVERED_TYPES:
            declared = node.get("columns") or {}
            described = {folded(name) for name, entry in declared.items() if _has_description(entry)}
            own = {
                name: Covered(folded(name) in tested.get(unique_id, ()), folded(name) in described)
                for name in columns.get(unique_id, declared)
            }
            found[unique_id] = NodeCoverage(unique_id in tested, _has_description(node), own)
    return found


def totals_of(coverage: Iterable[NodeCoverage]) -> Totals:
    nodes = list(coverage)
    columns = [column for node in nodes for column in node.columns.values()]
    return Totals(
        Share.of(node.tested for node in nodes),
        Share.of(node.documented for node in nodes),
        Share.of(column.tested for column in columns),
        Share.of(column.documented for column in columns),
    )


def _subjects(test: Json) -> list[str]:
    """A generic test is of the node that it is declared on, and a singular test of all that it reads."""
    if test["resource_type"] not in ("test", "unit_test") or (test.get("config") or {}).get("enabled") is False:
        return []
    parents: list[str] = (test.get("depends_on") or {}).get("nodes") or []
    if test["resource_type"] == "unit_test":
        return parents[:1]
    if test.get("attached_node"):
        return [test["attached_node"]]
    # dbt attaches no node to a source's test, which may name a model too.
    return [parent for parent in parents if parent.startswith("source.")][-1:] if test.get("test_metadata") else parents


def _columns_tested(test: Json) -> Iterator[str]:
    arguments = (test.get("test_metadata") or {}).get("kwargs") or {}
    for given in (test.get("column_name"), arguments.get("column_name"), arguments.get("combination_of_columns")):
        yield from (name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str))


def _has_description(entry: Json) -> bool:
    return bool((entry.get("description") or "").strip())


def folded(name: str) -> str:
    """A column's name, the same however YAML, SQL or the database spells it."""
    return name.strip('"`').casefold()
