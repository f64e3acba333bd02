"""Writing catalog.json v1: what the database holds for each node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from sqlmill.graph.nodes import Json

# dbt gives no statistics on DuckDB or PostgreSQL, and says so with this entry.
_NO_STATS = {
    "has_stats": {
        "id": "has_stats",
        "label": "Has Stats?",
        "value": False,
        "include": False,
        "description": "Indicates whether there are statistics for this table",
    }
}


class Table(Protocol):
    database: str | None
    schema: str
    name: str
    type: str
    comment: str | None
    owner: str | None
    columns: list[tuple[str, str, str | None]]


def catalog_document(tables: Mapping[str, Table], header: Json, errors: Sequence[str] = ()) -> Json:
    """`tables` are by unique_id."""
    document: Json = {"metadata": header, "nodes": {}, "sources": {}, "errors": list(errors) or None}
    for unique_id, table in sorted(tables.items()):
        document["sources" if unique_id.startswith("source.") else "nodes"][unique_id] = {
            "metadata": {
                key: getattr(table, key) for key in ("type", "schema", "name", "database", "comment", "owner")
            },
            "columns": {
                name: {"type": data_type, "index": index, "name": name, "comment": comment}
                for index, (name, data_type, comment) in enumerate(table.columns, 1)
            },
            "stats": _NO_STATS,
            "unique_id": unique_id,
        }
    return document
