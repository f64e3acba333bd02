"""The commands that only read the project."""

from __future__ import annotations

from collections import Counter

from sqlmill.commands.session import RESOURCE_TYPES, Outcome, open_session
from sqlmill.events import Listener
from sqlmill.graph.nodes import Node
from sqlmill.project.options import Options


def parse(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Read the project and write manifest.json."""
    with open_session("parse", options, listener) as session:
        counts = Counter(node.resource_type for node in session.manifest.nodes.values())
        plurals = {"analysis": "analyses", "saved_query": "saved_queries"}
        found = [f"{n} {kind if n == 1 else plurals.get(kind, kind + 's')}" for kind, n in sorted(counts.items())]
        session.reporter.info(f"Found {', '.join(found).replace('_', ' ') or 'no nodes'}.")
        return session.outcome([])


def ls(options: Options | None = None, *, listener: Listener | None = None) -> list[Node]:
    """The selected nodes, by unique_id."""
    with open_session("ls", options, listener) as session:
        types = session.resource_types([kind for kind in RESOURCE_TYPES if kind != "analysis"], RESOURCE_TYPES)
        selected = sorted(session.select(types, include_empty=True))
        if not selected:
            session.reporter.warn("NoNodesSelected", "No nodes are selected.")
        return [session.manifest.nodes[unique_id] for unique_id in selected]
