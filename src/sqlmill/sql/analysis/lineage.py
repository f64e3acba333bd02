"""Following columns from node to node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlmill.graph.walking import reachable
from sqlmill.sql.analysis.values import ColumnRef, NodeAnalysis


def column_lineage(analysis: Mapping[str, NodeAnalysis]) -> dict[str, dict[str, Any]]:
    """The analysis as plain JSON values, for the docs site. Each node becomes

        {"complete": bool,
         "columns": {name: {"kind": kind, "feeds": [[parent_unique_id, column], ...]}},
         "filters": [[parent_unique_id, column], ...]}

    The columns of sources and seeds are "passthrough" and have no feeds.
    """
    return {
        unique_id: {
            "complete": node.complete,
            "columns": {
                column.name: {"kind": column.kind, "feeds": [list(feed) for feed in column.feeds]}
                for column in node.columns
            },
            "filters": [list(found) for found in node.filters],
        }
        for unique_id, node in analysis.items()
    }


Walk = dict[ColumnRef, list[ColumnRef]]


class Downstream(NamedTuple):
    feeds: Walk  # each column reached, with the columns that it feeds directly
    shapes_rows: dict[ColumnRef, list[str]]  # those of them that filter, join, group or order, and where


def upstream(analysis: Mapping[str, NodeAnalysis], start: ColumnRef) -> Walk:
    """`start` and every column that its value comes from, nearest first, each with its direct feeds.

    To print a tree, begin at `start` and look each feed up in turn. Paths can meet again.
    """

    def feeds(reached: ColumnRef) -> list[ColumnRef]:
        node = analysis.get(reached.unique_id)
        column = node.column(reached.column) if node else None
        return list(column.feeds) if column else []

    return {reached: feeds(reached) for reached in reachable([start], feeds)}


def downstream(analysis: Mapping[str, NodeAnalysis], start: ColumnRef) -> Downstream:
    """`start` and every column made from it, nearest first, and the nodes whose rows these decide.

    Only what is known is followed. `propagate` also counts what is unknown.
    """
    fed: Walk = {}
    decided: dict[ColumnRef, list[str]] = {}
    for unique_id, node in analysis.items():
        for column in node.columns:
            for feed in column.feeds:
                fed.setdefault(_as_listed(analysis, feed), []).append(ColumnRef(unique_id, column.name))
        for found in node.row_inputs:
            decided.setdefault(_as_listed(analysis, found), []).append(unique_id)
    walk = reachable([start], lambda reached: fed.get(_as_listed(analysis, reached), []))
    listed = {reached: _as_listed(analysis, reached) for reached in walk}
    feeds = {reached: fed.get(name, []) for reached, name in listed.items()}
    return Downstream(feeds, {reached: decided[name] for reached, name in listed.items() if name in decided})


def _as_listed(analysis: Mapping[str, NodeAnalysis], found: ColumnRef) -> ColumnRef:
    """One spelling for a column that SQL may write in any case, when its node's columns are not known."""
    node = analysis.get(found.unique_id)
    if node and node.complete and any(column.name == found.column for column in node.columns):
        return found
    column = node.column(found.column) if node else None
    return ColumnRef(found.unique_id, column.name if column else found.column.lower())
