"""What is known of a column, a node or a macro, in Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from sqlmill.graph.nodes import Built, Json, Node, Source, search_name
from sqlmill.graph.walking import reachable
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.sql.analysis.lineage import upstream
from sqlmill.sql.analysis.parsing import parse
from sqlmill.sql.analysis.shapes import NOT_UNDERSTOOD, Field
from sqlmill.sql.analysis.values import ColumnRef
from sqlmill.workspace.macros import TemplateMacro

_MOST_ORIGINS, _MOST_COLUMNS = 8, 60


class Facts(NamedTuple):
    type: str = ""
    description: str = ""


def code(text: str) -> str:
    """A name, which Markdown must leave as it is."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def feeds_of(field: Field) -> list[ColumnRef]:
    return sorted(feed for feed in field.feeds if feed != NOT_UNDERSTOOD)


def facts_of_field(live: LiveCheck, field: Field, reads_sql: bool = False) -> Facts:
    feeds = feeds_of(field)
    return facts_of(live, feeds[0], reads_sql) if field.copied and len(feeds) == 1 else Facts()


def facts_of(live: LiveCheck, start: ColumnRef, reads_sql: bool = False) -> Facts:
    """The column's own, or else those of the nearest one that it copies. `reads_sql` also looks for a cast."""
    analysed = live.analysing.found

    def copied_from(reached: ColumnRef) -> Iterable[ColumnRef]:
        analysis = analysed.analysis.get(reached.unique_id)
        column = analysis and analysis.column(reached.column)
        return column.feeds if column and column.kind in ("passthrough", "renamed") and len(column.feeds) == 1 else ()

    kind = description = ""
    for reached in reachable([start], copied_from):
        declared = _declared(live.context.manifest.nodes.get(reached.unique_id), reached.column)
        table = analysed.stored.get(reached.unique_id)
        stored = (each for name, each, _ in (table.columns if table else ()) if name.lower() == reached.column.lower())
        kind = kind or declared.get("data_type") or next(stored, "") or analysed.inputs.seed_type(*reached)
        description = description or declared.get("description") or ""
    if reads_sql and not kind:
        kind = cast_type(live, reached)
    return Facts(kind, description)


def _declared(node: Node | None, name: str) -> Json:
    columns = node.columns if isinstance(node, Built | Source) else {}
    return next((column for key, column in columns.items() if key.strip('"`').lower() == name.lower()), {})


def cast_type(live: LiveCheck, column: ColumnRef) -> str:
    """The type of the cast that a node's SQL gives this name to, if it gives the name to nothing else."""
    rules = live.analysing.analyzer.rules
    tree = parse(live.analysing.found.sql.get(column.unique_id, ""), rules).tree
    aliases = tree.find_all(exp.Alias) if tree and not tree.find(exp.SetOperation) else ()
    named = [alias.this.unnest() for alias in aliases if alias.alias.lower() == column.column.lower()]
    return named[0].to.sql(rules.dialect).lower() if len(named) == 1 and isinstance(named[0], exp.Cast) else ""


def describe_column(live: LiveCheck, name: str, facts: Facts, feeds: Iterable[ColumnRef], is_copy: bool) -> str:
    analysis, nodes = live.analysing.found.analysis, live.context.manifest.nodes

    def named(columns: list[ColumnRef]) -> str:
        names = [code(f"{search_name(nodes[each.unique_id])}.{each.column}") for each in columns[:_MOST_ORIGINS]]
        return ", ".join(names) + f" and {len(columns) - len(names)} more" * (len(columns) > len(names))

    feeds = [feed for feed in feeds if feed.unique_id in nodes]
    origins = sorted({each for feed in feeds for each, further in upstream(analysis, feed).items() if not further})
    return _paragraphs(
        " ".join(map(code, filter(None, [name, facts.type]))),
        facts.description,
        f"{'From' if is_copy else 'Computed from'} {named(feeds)}" if feeds else "",
        f"Origin: {named(origins)}" if origins != sorted(feeds) else "",
    )


def describe_output(live: LiveCheck, found: ColumnRef) -> str | None:
    """A column of a model, seed or source."""
    live.analyse([found.unique_id])
    analysis = live.analysing.found.analysis.get(found.unique_id)
    if not (column := analysis and analysis.column(found.column)):
        return None
    return describe_column(live, column.name, facts_of(live, found, True), column.feeds, column.kind != "computed")


def describe_node(live: LiveCheck, node: Node) -> str:
    live.analyse([node.unique_id])
    analysis = live.analysing.found.analysis.get(node.unique_id)
    columns, lines = analysis.columns if analysis else (), []
    for column in columns[:_MOST_COLUMNS]:
        facts = facts_of(live, ColumnRef(node.unique_id, column.name))
        heading = " ".join(map(code, filter(None, [column.name, facts.type])))
        lines.append(f"- {heading} {facts.description.strip().partition(chr(10))[0]}".rstrip())
    lines += [f"- and {len(columns) - len(lines)} more"] * (len(columns) > len(lines))
    relation = node.relation_name if isinstance(node, Built | Source) and not live.stand_in else None
    return _paragraphs(
        f"{code(search_name(node))} {kind_of(node)}" + (f", {code(relation)}" if relation else ""),
        node.description,
        "\n".join(lines),
        "It may have other columns." * bool(analysis and not analysis.complete),
    )


def kind_of(node: Node) -> str:
    return f"{node.materialized} model".strip() if node.resource_type == "model" else node.resource_type


def signature(macro: TemplateMacro) -> str:
    return macro.node.name + " ".join(macro.block.after_name.removesuffix("-").split())


def describe_macro(macro: TemplateMacro) -> str:
    arguments = (f"- {code(str(each['name']))} {each.get('description') or ''}" for each in macro.node.arguments)
    place = code(f"{macro.shown_path}:{macro.block.line}")
    return _paragraphs(code(signature(macro)), macro.node.description, "\n".join(arguments), f"From {place}")


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
