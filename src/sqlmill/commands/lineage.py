"""What a node or a column comes from, and what uses it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from sqlmill.commands.check import reading_session
from sqlmill.context.run_context import RunContext
from sqlmill.errors import UsageError, suggest
from sqlmill.events import Listener
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Metric, Node, Ref, SemanticModel, search_name
from sqlmill.graph.walking import reachable
from sqlmill.metrics.definitions import elements_of
from sqlmill.project.options import Options

if TYPE_CHECKING:
    from sqlmill.sql.analysis.values import ColumnRef, NodeAnalysis

_LEFT_OUT = ("test", "unit_test", "operation")


class Step(Struct, omit_defaults=True):
    """A node or a column. `next` holds the ids of the steps one further from the start."""

    id: str
    name: str
    unique_id: str
    column: str | None = None
    # A node's resource type. A column's is passthrough, renamed, computed or unknown, or else source or seed.
    # A semantic model's columns are each an entity, a dimension or a measure, and a metric's one column is "metric".
    # Among a column's uses, a whole node is "rows" if the column decides its rows, or "unknown" if it may be used.
    kind: str = ""
    next: list[str] = []


class Lineage(Struct):
    """Each direction holds its steps by id, and begins at `start`."""

    start: str
    upstream: dict[str, Step]
    downstream: dict[str, Step]


def lineage(name: str, options: Options | None = None, *, listener: Listener | None = None) -> Lineage:
    """`name` is a model, seed or snapshot, or SOURCE.TABLE, and may end with .COLUMN. Or it is a metric."""
    with reading_session("lineage", options, listener) as session:
        nodes = session.manifest.nodes
        node, column = find_named(session.manifest, name)
        children = {
            key: [child for child in found if nodes[child].resource_type not in _LEFT_OUT]
            for key, found in session.manifest.children().items()
        }
        downstream = _node_steps(nodes, node.unique_id, children.__getitem__)
        if isinstance(node, Metric):  # it is one value, as a column is
            return _of_column(session.context, node, node.name, downstream)
        if column is None:
            upstream = _node_steps(nodes, node.unique_id, lambda key: nodes[key].parents)
            return Lineage(node.unique_id, upstream, downstream)
        return _of_column(session.context, node, column, downstream)


def find_named(manifest: Manifest, text: str) -> tuple[Node, str | None]:
    """The longest name that fits wins, since a column's name may hold dots too."""
    kinds = ("model", "seed", "snapshot", "source", "exposure")
    named: dict[str, list[Node]] = {}
    for node in manifest.nodes.values():
        if node.resource_type in kinds:
            own = search_name(node)
            for name in (own, f"{node.package_name}.{own}", node.unique_id, node.original_file_path):
                named.setdefault(name, []).append(node)
    metrics = {node.name: node for node in manifest.nodes.values() if isinstance(node, Metric)}
    wanted = text.removeprefix("metric:").rpartition(".")[2] if text.startswith(("metric:", "metric.")) else text
    if wanted in metrics and text not in named and not manifest.find_ref(Ref(text), manifest.project_name):
        return metrics[wanted], None
    parts = text.removeprefix("source:").split(".")
    for length in range(len(parts), 0, -1):
        name, column = ".".join(parts[:length]), ".".join(parts[length:]) or None
        found = named.get(name, [])
        if len(found) == 1:
            return found[0], column
        if chosen := manifest.find_ref(Ref(name), manifest.project_name):
            if chosen.unique_id not in manifest.nodes:
                raise UsageError(f"The {chosen.resource_type} '{name}' is disabled.")
            return chosen, column
        if found:
            raise UsageError(f"'{name}' could be {' or '.join(node.unique_id for node in found)}. Give one of these.")
    labels = [search_name(node) for node in manifest.nodes.values() if node.resource_type in kinds]
    in_source = parts[0] in {name.partition(".")[0] for name in manifest.names("source")}
    name = ".".join(parts[: 2 if in_source else 1])
    if name.strip("+@") != name:
        raise UsageError(f"Give a name, such as {name.strip('+@')}, and not a selector: both directions are shown.")
    hint = suggest(name, [*labels, *metrics]) or " A column is given as MODEL.COLUMN." * (len(parts) == 1)
    raise UsageError(f"There is no model, seed, snapshot or source named '{name}'.{hint}")


def _node_steps(nodes: dict[str, Node], start: str, neighbours: Callable[[str], Iterable[str]]) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for key in reachable([start], neighbours):
        following = sorted(set(neighbours(key)), key=lambda other: (search_name(nodes[other]), other))
        steps[key] = Step(key, search_name(nodes[key]), key, None, nodes[key].resource_type, following)
    return steps


def _of_column(context: RunContext, node: Node, name: str, descendants: Iterable[str]) -> Lineage:
    from sqlmill.check.analysis import analyze_project
    from sqlmill.check.semantic_columns import with_semantic_columns
    from sqlmill.sql.analysis.lineage import downstream, upstream
    from sqlmill.sql.analysis.values import ColumnRef

    found = analyze_project(context, descendants, connect=context.options.introspect)
    analysis, nodes = with_semantic_columns(context, found.analysis), context.manifest.nodes
    if error := found.errors.get(node.unique_id):
        raise error
    own = analysis.get(node.unique_id)
    column = own.column(name) or own.column(name.strip('"')) if own else None
    if own is None or (column is None and own.complete):
        names = [each.name for each in own.columns] if own else []
        hint = suggest(name, names) or (f" Its columns are: {', '.join(names)}." if names else "")
        raise UsageError(f"'{search_name(node)}' has no column '{name}'.{hint}")
    if column is None:
        context.reporter.warn("UnknownColumn", f"Not all columns of '{search_name(node)}' are known, nor is '{name}'.")
    start = ColumnRef(node.unique_id, column.name if column else name)

    def steps(walk: dict[ColumnRef, list[ColumnRef]]) -> dict[str, Step]:
        made = (_column_step(nodes[at.unique_id], analysis[at.unique_id], at, ahead) for at, ahead in walk.items())
        return {step.id: step for step in made}

    uses = downstream(analysis, start)
    after = steps(uses.feeds)
    unsure: dict[str, list[str]] = {}
    for unique_id, each in analysis.items():
        lacks_table = unique_id in found.uncertainty and found.uncertainty[unique_id].lacks_table
        if each.opaque or each.unknown_columns or lacks_table:
            for parent in each.parents:
                unsure.setdefault(parent, []).append(unique_id)
    for at, fed in uses.feeds.items():
        maybe = set(unsure.get(at.unique_id, ())) - {child.unique_id for child in fed}
        kinds = dict.fromkeys(sorted(maybe), "unknown") | dict.fromkeys(uses.shapes_rows.get(at, ()), "rows")
        for unique_id, kind in kinds.items():
            key = f"{unique_id} {kind}"
            after[key] = Step(key, search_name(nodes[unique_id]), unique_id, None, kind)
            after[_id(at)].next.append(key)
    return Lineage(_id(start), steps(upstream(analysis, start)), after)


def _id(column: ColumnRef) -> str:
    return f"{column.unique_id}.{column.column}"


def _column_step(node: Node, analysis: NodeAnalysis, at: ColumnRef, ahead: list[ColumnRef]) -> Step:
    column = analysis.column(at.column)
    kind = node.resource_type if node.resource_type in ("source", "seed") else column.kind if column else "unknown"
    name = f"{search_name(node)}.{at.column}"
    if isinstance(node, Metric):
        name, kind = node.name, "metric"
    elif isinstance(node, SemanticModel):
        kind = next(each.kind for each in elements_of(node) if each.name == at.column)
    return Step(_id(at), name, at.unique_id, at.column, kind, sorted(map(_id, ahead)))
