"""A node's columns, from whichever of its SQL, the database and its YAML knows them."""

from __future__ import annotations

from typing import NamedTuple

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Built, Json, Source


class KnownColumn(NamedTuple):
    name: str
    type: str | None  # as it was last built
    declared: Json  # its entry in YAML, or else empty


def known_columns(node: Built | Source, found: ProjectAnalysis) -> list[KnownColumn]:
    """They are all of its columns only if its analysis is `complete`. One that only YAML has is then left out."""
    analysis, table = found.analysis[node.unique_id], found.stored.get(node.unique_id)
    types = {name: kind for name, kind, _ in table.columns} if table else {}
    names = [column.name for column in analysis.columns]
    if not analysis.complete:
        listed = set(map(folded, names))
        names += {folded(name): name for name in (*node.columns, *types) if folded(name) not in listed}.values()
    folded_types = {folded(name): kind for name, kind in types.items()}
    # Where two differ only in case, the one's entry is not the other's.
    declared = {folded(name): entry for name, entry in node.columns.items() if name not in names}
    return [
        KnownColumn(
            name,
            types.get(name) or folded_types.get(folded(name)),
            node.columns.get(name) or declared.get(folded(name), {}),
        )
        for name in dict.fromkeys(names)
    ]
