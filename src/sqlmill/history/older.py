"""Which results no longer describe the project, and why."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple

from sqlmill.graph.nodes import Built, Source
from sqlmill.history.code import CodeDigests
from sqlmill.history.runs import NodeRun
from sqlmill.run.freshness import age_limits
from sqlmill.workspace.workspace import Workspace


class Older(NamedTuple):
    reason: Literal["edited", "rebuilt", "expired"]
    cause: str | None = None  # the unique_id of the other node that was edited or rebuilt


def older_results(workspace: Workspace, latest: Mapping[str, NodeRun], now: datetime) -> dict[str, Older]:
    nodes, digests = workspace.manifest.nodes, CodeDigests(workspace)
    results = {key: each for key, each in latest.items() if key in nodes and each.status != "skipped"}
    edited = {key for key, each in results.items() if each.code not in (None, digests.of(key))}

    @cache
    def last_build_read_by(key: str) -> tuple[datetime, str] | None:
        """A view passes on the builds of what it reads."""
        parents = nodes[key].parents
        own = [(at, each) for each in parents if each in latest and (at := latest[each].last_built)]
        passed_on = [last_build_read_by(each) for each in parents if nodes[each].materialized in ("view", "ephemeral")]
        return max(filter(None, [*own, *passed_on]), default=None)

    def judge(key: str, result: NodeRun) -> Older | None:
        node = nodes[key]
        if node.resource_type == "test":  # if it ran after the edit, it still read the old relation
            for parent in node.parents:
                if parent in edited and isinstance(nodes[parent], Built):
                    return Older("edited", parent)
        if key in edited:
            return Older("edited")
        if isinstance(node, Source):
            has_expired = any(now - result.finished_at > limit for limit in age_limits(node).values())
            return Older("expired") if has_expired else None
        build = last_build_read_by(key) if isinstance(node, Built) else None
        return Older("rebuilt", build[1]) if build and build[0] > result.finished_at else None

    return {key: older for key, result in results.items() if (older := judge(key, result))}
