"""What is in reach at a place in a node's file, whose Jinja and SQL may both be half written."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from sqlglot.errors import TokenError

from sqlmill.context.references import find_target
from sqlmill.context.scope import scope_for
from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Built, Code, Ref, Source
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.sql.analysis.ctes import cte_spans
from sqlmill.sql.analysis.cursor import CURSOR, Cursor, cursor_in
from sqlmill.sql.analysis.values import Query

_TAG = re.compile(r"\{#.*?#\}|\{%(?:(?!\{%).)*?%\}|\{\{(?:(?!\{\{).)*?\}\}", re.S)
_CALL = re.compile(r"""\{\{-?\s*(ref|source)\s*\(\s*['"]([^'"]+)['"](?:\s*,\s*['"]([^'"]+)['"])?""")


class Reach(NamedTuple):
    cursor: Cursor
    is_exact: bool  # the Jinja rendered as in a run, and gave the place once


class Cte(NamedTuple):
    name: str
    end: int


def reach_at(live: LiveCheck, path: str, text: str, start: int, end: int, renders: bool = True) -> Reach | None:
    """`start` and `end` are those of the word at the place. Without `renders`, every branch of the Jinja counts."""
    marked, node = f"{text[:start]}{CURSOR}{text[end:]}", live.code_in(path)
    sql, parents, is_exact = "", list[str](), False
    if renders and node and not live.is_broken(node):
        live.analyse(parents := node.parents)
        sql, is_exact = _rendered(live, node, marked)
    if CURSOR not in sql:  # the Jinja is broken, or takes another branch
        is_exact, (sql, parents) = False, _without_jinja(live, node, marked)
        live.analyse(parents)
    analyzer, query = live.analysing.analyzer, Query("", None, sql, parents)
    cursor = cursor_in(sql, analyzer.rules, lambda name: analyzer.table_for(name, query))
    return cursor and Reach(cursor, is_exact and sql.count(CURSOR) == 1)


def _rendered(live: LiveCheck, node: Code, text: str) -> tuple[str, bool]:
    uncertainty = live.analysing.database.start(node)
    try:
        return scope_for(live.analysing.context, node).render(text), not uncertainty.provisional
    except SqlmillError:
        return "", False


def _without_jinja(live: LiveCheck, node: Code | None, text: str) -> tuple[str, list[str]]:
    """The text of every branch, with the relations that ref() and source() plainly name, and those nodes."""
    context, parents = live.context, []
    package = node.package_name if node else context.workspace.project.name

    def stand_in(tag: re.Match[str]) -> str:
        if not tag[0].startswith("{{") or re.match(r"\W*config\(", tag[0]):
            return " "
        if CURSOR in tag[0]:
            return f" {CURSOR} "
        if call := _CALL.match(tag[0]):
            names = list(filter(None, call.groups()[1:]))
            wanted = Ref(*reversed(names)) if call[1] == "ref" else names
            with suppress(SqlmillError):
                found = find_target(context.manifest, call[1], wanted, package)
                if isinstance(found, Built | Source) and found.unique_id in context.manifest.nodes:
                    parents.append(found.unique_id)
                    return str(context.relation_to_read(found))
        return "jinja"

    return _TAG.sub(stand_in, text), parents


def cte_at(live: LiveCheck, text: str, offset: int) -> Cte | None:
    """The query's own CTE that holds an offset."""
    try:
        tokens = live.analysing.analyzer.rules.dialect.tokenize(_TAG.sub(lambda tag: " " * len(tag[0]), text))
    except TokenError:
        return None
    holding = (span for span in cte_spans(tokens)[1] if tokens[span.name].start <= offset <= tokens[span.closing].end)
    return next((Cte(tokens[span.name].text, tokens[span.last].end + 1) for span in holding), None)
