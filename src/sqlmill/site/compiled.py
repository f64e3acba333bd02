"""Compiled SQL without the row values that Jinja may have queried and written into it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from sqlmill.site.columns import parents_of

_READS_ROWS = re.compile(r"\b(?:run_query|load_result|adapter\.execute|adapter\.add_query)\s*\(")
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/) | "[^"]*" | `[^`]*`
      | \b(?i:by)\s+\d+(?:\s*,\s*\d+)*  # positions in GROUP BY and ORDER BY are not values
      | (?P<string>\b[eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$)
      | (?P<number>\b\d+(?:\.\d+)?(?:[eE][-+]?\d+)?\b)""",
    re.DOTALL | re.VERBOSE,
)


class CompiledSql:
    def __init__(self, manifest: Mapping[str, Any], read_rows: Collection[str]) -> None:
        """`read_rows` were seen to query, perhaps by a name that their text does not show."""
        self._nodes, self._macros = manifest.get("nodes", {}), manifest.get("macros", {})
        self._readers = {
            unique_id for unique_id, node in (self._nodes | self._macros).items() if _READS_ROWS.search(_template(node))
        }.union(read_rows)

    def publish(self, node: Mapping[str, Any]) -> tuple[str | None, bool]:
        """The node's compiled SQL, and whether any of it is masked.

        Where a template reads query results, a literal stays only if the templates hold all its words.
        """
        sql = node.get("compiled_code")
        if not sql:
            return None, False
        templates = self._templates_behind(node)
        if self._readers.isdisjoint(templates):
            return sql, False
        written = {word for text in templates.values() for word in _WORD.findall(text)}

        def mask(token: re.Match[str]) -> str:
            if token.lastgroup is None or written.issuperset(_WORD.findall(token[0])):
                return token[0]
            return {"comment": "/* … */", "string": "'…'", "number": "…"}[token.lastgroup]

        masked = _TOKEN.sub(mask, sql)
        return masked, masked != sql

    def _templates_behind(self, node: Mapping[str, Any]) -> dict[str, str]:
        """The node's own text, and that of every macro and ephemeral model that ends up in its SQL."""
        templates: dict[str, str] = {}
        waiting = [node]
        while waiting:
            current = waiting.pop()
            if current["unique_id"] in templates:
                continue
            templates[current["unique_id"]] = _template(current)
            called = (current.get("depends_on") or {}).get("macros") or ()
            waiting += [self._macros[macro] for macro in called if macro in self._macros]
            parents = (self._nodes.get(parent, {}) for parent in parents_of(current))
            waiting += [p for p in parents if p.get("config", {}).get("materialized") == "ephemeral"]
        return templates


def _template(node: Mapping[str, Any]) -> str:
    return node.get("raw_code") or node.get("macro_sql") or ""
