"""Saying so when a query failed because a parent was never built."""

from __future__ import annotations

import re
from contextlib import suppress

from sqlmill.context.run_context import RunContext
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Built, Node
from sqlmill.graph.walking import reachable
from sqlmill.wording import listed, suggested

_ABSENCE = re.compile(r"exist|not (be )?found|unknown table", re.I)
_DATABASES_GUESS = re.compile(r'\nDid you mean ".*"\?')


def explain_unbuilt_parents(context: RunContext, error: DatabaseError, node: Node) -> None:
    # A review builds the parents itself, elsewhere.
    if context.workspace.invocation.command == "review" or not _ABSENCE.search(error.message):
        return
    nodes = context.manifest.nodes
    read = reachable(node.parents, lambda key: nodes[key].parents if nodes[key].is_ephemeral else ())
    stored = [parent for key in read if isinstance(parent := nodes[key], Built) and parent.relation_name]
    stored = [parent for parent in stored if parent.resource_type != "function"]
    with suppress(DatabaseError):
        missing = [parent for parent in stored if not context.database.find(context.relation_to_read(parent))]
        if any(parent.identifier.lower() in error.message.lower() for parent in missing):
            names = [parent.name for parent in missing]
            command = suggested("build", "--select", *(f"+{name}" for name in names))
            error.message = _DATABASES_GUESS.sub("", error.message)
            error.message += f"\nNot built on the target {context.engine.target.name}: {listed(names)}. Run {command}."
