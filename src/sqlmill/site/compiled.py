"""Compiled SQL, with only the words that the templates, the project's names and SQL itself supply."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache, cached_property

from sqlmill.context.scope import Scope
from sqlmill.graph.nodes import Json
from sqlmill.site.columns import parents_of
from sqlmill.site.source_code import HIDDEN, public_code

# What else a template can name, such as var, env_var, target or graph, may give a value from outside the project.
_PURE = frozenset(
    {"ref", "source", "metric", "function", "this", "execute", "adapter", "api", "exceptions", "modules", "log"}
    | {"print", "project_name", "database", "schema", "sql_now"}
)
_FROM_OUTSIDE = (Scope.members - _PURE) | {"run_query", "add_query"}
_EXECUTES = re.compile(r"\badapter\.execute\b")
# The words of the built-in tests and macros that SQL's keywords lack.
_BUILT_IN = (
    "dbt cte subquery field n records found children parents to nulls last "
    "year quarter month week day hour minute second millisecond microsecond epoch dow at zone utc"
)
WORD = re.compile(r"[^\W_]+")
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/) | (?P<quoted>"[^"]*" | `[^`]*`)
      | \b(?i:by)\s+\d+(?:\s*,\s*\d+)*  # positions in GROUP BY and ORDER BY are not values
      | (?P<string>\b[eE]'(?:[^'\\]|''|\\.)*' | '(?:[^']|'')*' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$)
      | (?P<number>\b\d+(?:\.\d+)?(?:[eE][-+]?\d+)?\b) | (?P<word>\w+)""",
    re.DOTALL | re.VERBOSE,
)
_PLACES = ("name", "alias", "relation_name")
_MASKS = {"comment": f"/* {HIDDEN} */", "string": f"'{HIDDEN}'", "quoted": f'"{HIDDEN}"'}


def words(text: object) -> set[str]:
    return set(WORD.findall(str(text).lower()))


def reads_from_outside(template: str) -> bool:
    names = re.findall(r"\bconfig\s*\(|(\w+)", template)  # config() only sets
    return not _FROM_OUTSIDE.isdisjoint(names) or bool(_EXECUTES.search(template))


def templates_behind(node: Json, manifest: Json) -> list[Json]:
    """The node, and every macro and ephemeral model that ends up in its SQL."""
    nodes, macros = manifest.get("nodes", {}), manifest.get("macros", {})
    found: dict[str, Json] = {}
    waiting = [node]
    while waiting:
        if (current := waiting.pop())["unique_id"] not in found:
            found[current["unique_id"]] = current
            waiting += [macros[key] for key in (current.get("depends_on") or {}).get("macros") or () if key in macros]
            parents = (nodes.get(parent, {}) for parent in parents_of(current))
            waiting += [p for p in parents if p.get("config", {}).get("materialized") == "ephemeral"]
    return list(found.values())


def code_of(node: Json) -> str:
    return node.get("raw_code") or node.get("macro_sql") or ""


class CompiledSql:
    def __init__(
        self, manifest: Json, read_rows: Collection[str], hidden: Collection[str], columns: Iterable[str]
    ) -> None:
        """`read_rows` were seen to query, perhaps by a name that their text does not show."""
        self._manifest, self._read_rows, self._hidden, self._columns = manifest, read_rows, hidden, columns
        self._templates: dict[str, tuple[str, bool]] = {}
        self._words = cache(words)

    def publish(self, node: Json) -> tuple[str | None, bool]:
        """The node's compiled SQL, and whether any of it is left out."""
        whole = sql = node.get("compiled_code")
        if not sql or node.get("language") == "python":  # which is its source again
            return None, False
        for cte in node.get("extra_ctes") or ():
            if cte["id"] in self._hidden:
                sql = sql.replace(cte["sql"], f"{cte['sql'].partition('(')[0]}(\n{HIDDEN}\n)")
        behind, sources = templates_behind(node, self._manifest), self._manifest.get("sources", {})
        templates = list(map(self._template, behind))
        # A source that is a file puts its address in the SQL.
        places = [
            sources[key].get("relation_name") or "" for each in behind for key in parents_of(each) if key in sources
        ]
        templates += [(place, HIDDEN in place) for place in places]
        if any(is_open for _, is_open in templates):
            sql = self._masked(sql, [text for text, _ in templates])
        return sql, sql != whole

    def _template(self, node: Json) -> tuple[str, bool]:
        """What it may put in SQL, and whether it may put in something else too."""
        if (unique_id := node["unique_id"]) not in self._templates:
            text = public_code(code_of(node))
            named = text
            if text.lstrip("{%- ").startswith("test "):  # its `model` is what it tests
                named = re.sub(r"\bmodel\b", "", text)
            if test := node.get("test_metadata"):
                given = [value for key, value in test["kwargs"].items() if key != "model"]
                named += f" {given} {(node.get('unrendered_config') or {}).get('where')}"
                text = f"{named} 0 1"
            self._templates[unique_id] = text, unique_id in self._read_rows or reads_from_outside(named)
        return self._templates[unique_id]

    def _masked(self, sql: str, templates: list[str]) -> str:
        written = set[str]().union(*map(self._words, templates))

        def mask(token: re.Match[str]) -> str:
            if (kind := token.lastgroup) is None:
                return token[0]
            found = words(token[0])
            unknown = found - written
            if kind in ("word", "quoted"):
                unknown -= self._names
            if kind == "word":
                unknown -= self._keywords
            is_written = found or any(token[0].strip("'\"`-/* ") in text for text in templates)
            return token[0] if is_written and not unknown else _MASKS.get(kind, HIDDEN)

        return _TOKEN.sub(mask, sql)

    @cached_property
    def _names(self) -> set[str]:
        """Those that the site shows anyway."""
        nodes = [*self._manifest.get("nodes", {}).values(), *self._manifest.get("sources", {}).values()]
        places = (node.get(key) or "" for node in nodes if node["resource_type"] != "test" for key in _PLACES)
        return words(" ".join({*places, *self._columns}))

    @cached_property
    def _keywords(self) -> set[str]:
        from sqlglot import Dialect

        dialect = Dialect.get(self._manifest["metadata"].get("adapter_type")) or Dialect
        return words([*dialect.tokenizer_class.KEYWORDS, *dialect.parser_class.FUNCTIONS, _BUILT_IN])
