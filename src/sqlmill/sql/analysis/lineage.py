"""Following columns from node to node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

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
    walk: Walk = {start: []}
    pending = [start]
    for reached in pending:
        node = analysis.get(reached.unique_id)
        column = node.column(reached.column) if node else None
        walk[reached] = list(column.feeds) if column else []
        for feed in walk[reached]:
            if feed not in walk:
                walk[feed] = []
                pending.append(feed)
    return walk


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
    result = Downstream({start: []}, {})
    pending = [start]
    for reached in pending:
        listed = _as_listed(analysis, reached)
        result.feeds[reached] = fed.get(listed, [])
        if listed in decided:
            result.shapes_rows[reached] = decided[listed]
        for child in result.feeds[reached]:
            if child not in result.feeds:
                result.feeds[child] = []
                pending.append(child)
    return result


def _as_listed(analysis: Mapping[str, NodeAnalysis], found: ColumnRef) -> ColumnRef:
    """One spelling for a column that SQL may write in any case, when its node's columns are not known."""
    node = analysis.get(found.unique_id)
    if node and node.complete and any(column.name == found.column for column in node.columns):
        return found
    column = node.column(found.column) if node else None
    return ColumnRef(found.unique_id, column.name if column else found.column.lower())
