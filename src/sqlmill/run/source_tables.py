"""Keeping a node from writing over a raw table that is declared as a source.

Some projects make a model a source on purpose, so a node stops only where the table is plainly not its earlier build.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError
from sqlmill.files import write_atomically
from sqlmill.graph.nodes import Built, Source, search_name
from sqlmill.graph.walking import reachable


def refuse_to_replace_own_source(scope: Scope, target: Relation) -> None:
    if sources := scope.workspace.sources_at(target):
        _refuse_if_read(scope, str(target), lambda source: source.unique_id in sources)


def refuse_to_replace_own_file(scope: Scope, location: str) -> None:
    def is_there(source: Source) -> bool:
        patterns = re.findall(r"'([^']+)'", scope.run.relation_of(source).external or "")
        return any(fnmatchcase(os.path.abspath(location), os.path.abspath(pattern)) for pattern in patterns)

    _refuse_if_read(scope, location, is_there)


def _refuse_if_read(scope: Scope, place: str, is_there: Callable[[Source], bool]) -> None:
    """A node that reads a source, directly or through its parents, never replaces it."""
    assert scope.node is not None
    nodes = scope.workspace.manifest.nodes
    for unique_id in reachable(scope.node.parents, lambda key: nodes[key].parents):
        if isinstance(source := nodes[unique_id], Source) and is_there(source):
            raise DataError(
                f"Building this would write over {place}, which is the source "
                f"'{search_name(source)}' that it reads. Build it somewhere else."
            )


def refuse_to_replace_raw_table(scope: Scope, node: Built, content: str | list[str]) -> None:
    """`content` is the node's query, or the names of its columns."""
    context = scope.run
    target = context.workspace.relation_of(node)
    sources = context.workspace.sources_at(target)
    if not sources or node.meta_setting("replaces_source") is True:
        return
    if (existing := context.database.find(target)) is None:
        return
    stored = _columns(scope, existing)
    record = _record_path(context, target)
    if record.is_file() and record.read_bytes() == "\n".join(stored).encode():
        return
    if isinstance(content, str):
        answer = scope.connection.attempt(scope.dialect.first_rows(content, 0))
        if answer is None and not (node.config["pre-hook"] or node.config.get("sql_header")):
            return  # the build reports the mistake
        # One that needs its pre-hook cannot be run yet, so any word in it may be a column.
        content = answer.columns if answer else re.findall(r"\w+", content)
    new = {name.lower() for name in content}
    lost = [name for name in stored if name not in new]
    if existing.is_table and node.materialized == "view":
        sign = "it is a table"
    elif 2 * len(lost) >= len(stored) > 0:
        sign = f"it has the columns {', '.join(lost)}"
    else:
        return
    source = context.manifest.nodes[sources[0]]
    raise DataError(
        f"Building this would write over {target}, which is the source '{search_name(source)}'. "
        f"That is not an earlier build of this {node.resource_type}: {sign}.\n"
        f"Give the {node.resource_type} another name, alias or schema. If it is meant to replace the source, "
        "give it the config meta: {replaces_source: true}."
    )


def record_build(scope: Scope, node: Built) -> None:
    """Keep the columns of a relation that is a source too, so that any later edit of its node goes ahead."""
    context = scope.run
    target = context.relation_of(node)
    if context.workspace.sources_at(target):
        write_atomically(_record_path(context, target), "\n".join(_columns(scope, target)).encode())


def _columns(scope: Scope, relation: Relation) -> list[str]:
    return [column.name.lower() for column in scope.connection.catalog.columns(relation)]


def _record_path(context: RunContext, relation: Relation) -> Path:
    place = repr((context.engine.address(), context.database.key(relation)))
    return context.workspace.target_dir / "built_sources" / hashlib.sha256(place.encode()).hexdigest()[:32]
