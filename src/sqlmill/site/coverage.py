"""How much of the root project has tests and descriptions, in all, by folder and by node."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping

from msgspec.structs import astuple

from sqlmill.graph.coverage import NodeCoverage, coverage_of, totals_of
from sqlmill.graph.nodes import Json
from sqlmill.site.columns import Columns

Shares = list[tuple[int, ...]]  # the fields of `Totals`, each as (covered, total)


def coverage_block(nodes: Mapping[str, Json], columns: Mapping[str, Columns], project: str, hidden: set[str]) -> Json:
    """Hidden nodes count in the totals, and are not listed."""
    names = {key: [each.name for each in known.by_name.values() if not each.missing] for key, known in columns.items()}
    found = {key: each for key, each in coverage_of(nodes, names).items() if nodes[key]["package_name"] == project}
    folders: dict[str, list[NodeCoverage]] = {}
    for key, each in found.items():
        folders.setdefault(posixpath.dirname(nodes[key]["original_file_path"].replace("\\", "/")), []).append(each)
    return {
        "total": _shares(found.values()),
        "folders": [(folder, _shares(folders[folder])) for folder in sorted(folders)],
        "nodes": {key: _shares([each]) for key, each in found.items() if key not in hidden},
    }


def _shares(coverage: Iterable[NodeCoverage]) -> Shares:
    return [astuple(share) for share in astuple(totals_of(coverage))]
