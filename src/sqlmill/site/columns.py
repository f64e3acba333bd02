"""A node's columns, joined from the database, the SQL and the YAML, with inherited descriptions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from sqlmill.graph.nodes import Json

Place = tuple[str, str]  # a node's unique id and one of its columns


@dataclass(slots=True)
class Column:
    name: str
    type: str | None = None
    description: str = ""
    inherited_from: Place | None = None
    kind: str | None = None
    feeds: list[Place] = field(default_factory=list)
    declared: Json = field(default_factory=dict)  # its entry in the YAML
    missing: bool = False  # documented, but in neither the database nor the SQL


class Columns:
    """Columns in order. Databases fold case, so a name matches in any case unless one matches exactly."""

    def __init__(self) -> None:
        self.by_name: dict[str, Column] = {}
        self._by_folded: dict[str, Column] = {}

    def find(self, name: str) -> Column | None:
        return self.by_name.get(name) or self._by_folded.get(name.strip('"`').casefold())

    def spelling(self, name: str) -> str:
        found = self.find(name)
        return found.name if found else name

    def add(self, column: Column) -> Column:
        self.by_name[column.name] = column
        self._by_folded.setdefault(column.name.strip('"`').casefold(), column)
        return column


def join_columns(nodes: Json, tables: Json, lineage: Json, hidden: set[str]) -> dict[str, Columns]:
    joined = {
        unique_id: _join(node, tables.get(unique_id, {}), lineage.get(unique_id, {}))
        for unique_id, node in nodes.items()
    }
    parents_first = TopologicalSorter({unique_id: parents_of(node) for unique_id, node in nodes.items()})
    for unique_id in parents_first.static_order():
        if unique_id in joined:
            for column in joined[unique_id].by_name.values():
                column.feeds = respell((p for p in column.feeds if p[0] != unique_id), joined)
                if not column.description and column.kind in ("passthrough", "renamed"):
                    _inherit(column, joined, hidden)
    return joined


def parents_of(node: Json) -> list[str]:
    return list(dict.fromkeys((node.get("depends_on") or {}).get("nodes") or ()))


def respell(places: Iterable[Place], joined: Mapping[str, Columns]) -> list[Place]:
    """The places, with each column named as its own node's page names it."""
    return list(dict.fromkeys((node, joined[node].spelling(name)) for node, name in places if node in joined))


def _join(node: Json, table: Json, lineage: Json) -> Columns:
    columns = Columns()
    for stored in sorted(table.get("columns", {}).values(), key=lambda stored: stored["index"]):
        columns.add(Column(stored["name"], stored["type"], stored.get("comment") or ""))
    for name, inferred in lineage.get("columns", {}).items():
        column = columns.find(name) or columns.add(Column(name))
        column.kind, column.feeds = inferred["kind"], inferred["feeds"]
    all_known = bool(table.get("columns") or lineage.get("complete"))
    for name, declared in (node.get("columns") or {}).items():
        # A dotted name documents a field of a struct, which few catalogs list.
        missing = all_known and not columns.find(name.partition(".")[0])
        column = columns.find(name) or columns.add(Column(name, missing=missing))
        column.declared = declared
        column.type = column.type or declared.get("data_type")
        column.description = declared.get("description") or column.description
    return columns


def _inherit(column: Column, joined: Mapping[str, Columns], hidden: set[str]) -> None:
    parents = [None if node in hidden else joined[node].find(name) for node, name in column.feeds]
    # The branches of a union must agree, or one branch's words would be claimed for all the rows.
    descriptions = {parent.description if parent else "" for parent in parents}
    if len(descriptions) == 1 and parents[0] and parents[0].description:
        column.description = parents[0].description
        column.inherited_from = parents[0].inherited_from or column.feeds[0]
