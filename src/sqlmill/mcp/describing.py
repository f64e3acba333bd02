"""A node in a few lines of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sqlmill.check.analysis import analyze_project
from sqlmill.check.columns import known_columns
from sqlmill.context.run_context import RunContext
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Built, GenericTest, Node, Source, search_name
from sqlmill.run.test_groups import tested_by

_SETTINGS = ("unique_key", "incremental_strategy", "event_time", "strategy", "access", "group", "tags")


def kind_of(node: Node) -> str:
    return f"model, {node.materialized}" if node.resource_type == "model" and node.materialized else node.resource_type


def described(context: RunContext, node: Node) -> Iterator[str]:
    nodes = context.manifest.nodes
    children = [nodes[key] for key in context.manifest.children()[node.unique_id]]
    tests = [child for child in children if child.resource_type.endswith("test")]
    yield f"{search_name(node)} ({kind_of(node)}) {context.workspace.shown_path(node)}"
    if isinstance(node, Built | Source):
        yield from _listed("relation", [node.relation_name])
        yield from _listed("yaml", [(node.patch_path or "").rpartition("://")[2]])
    yield from _listed("description", [" ".join((node.description or "").split())])
    yield from _listed("config", (f"{key}={node.config[key]}" for key in _SETTINGS if node.config.get(key)))
    yield from _listed("parents", (search_name(nodes[key]) for key in node.parents))
    yield from _listed("children", (search_name(child) for child in children if child not in tests))
    own = [test for test in tests if not isinstance(test, GenericTest) or tested_by(test) == node.unique_id]
    by_column: dict[str, list[str]] = {}
    for test in own:
        column = folded(test.column_name or "") if isinstance(test, GenericTest) else ""
        name = test.test_metadata["name"] if isinstance(test, GenericTest) and column else test.name
        by_column.setdefault(column, []).append(name)
    yield from _listed("tests", by_column.get("", ()))
    if isinstance(node, Built | Source):
        found = analyze_project(context, [node.unique_id], connect=context.options.introspect)
        if error := found.errors.get(node.unique_id):
            yield f"error: {error}"
        yield "columns:" if found.analysis[node.unique_id].complete else "columns (there may be others):"
        for name, kind, declared in known_columns(node, found):
            tested = f"[{', '.join(by_column[folded(name)])}]" if folded(name) in by_column else None
            text = " ".join((declared.get("description") or "").split())
            yield "  " + " ".join(filter(None, [name, kind or declared.get("data_type"), tested, text and f"- {text}"]))


def _listed(heading: str, items: Iterable[str | None]) -> Iterator[str]:
    if text := ", ".join(filter(None, items)):
        yield f"{heading}: {text}"
