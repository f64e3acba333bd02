"""Whether anything in a project uses a node or a column. A test is no use."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal, NamedTuple

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.check.semantic_columns import with_semantic_columns
from sqlmill.context.run_context import RunContext
from sqlmill.graph.constraints import constraints_of, foreign_keys
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Built, Code, Exposure, Model, Node, Snapshot, Source
from sqlmill.project.config_keys import COLUMN_CONFIGS
from sqlmill.run.named_tables import NamedTables
from sqlmill.sql.unrendered import ALL_COLUMNS

Use = Literal["used", "unused", "unknown"]
_CALL = re.compile(r"\b(?:ref|source)\(([^()]*)\)")
_CONDITION = re.compile(r"\{%[-+]?\s*if\b|\{\{[^}]*\bif\b")
_BRANCHES = re.compile(r"\{%[-+]?\s*if\b.*?\{%[-+]?\s*endif\b", re.S)
_OWN_COLUMNS = (*COLUMN_CONFIGS, "loaded_at_field", "loaded_at_query", "freshness")


class _Unanalysed(NamedTuple):
    """What a node may send besides the SQL that was analysed: another branch, or a hook."""

    text: str
    has_star: bool


class Usage:
    def __init__(self, context: RunContext, found: ProjectAnalysis) -> None:
        """`found` covers every node that has SQL."""
        self._found, self._manifest, self._workspace = found, context.manifest, context.workspace
        workspace = context.workspace
        self._analysis = with_semantic_columns(context, found.analysis)
        nodes = [node for node in context.manifest.nodes.values() if not node.resource_type.endswith("test")]
        self._readers: dict[str, list[Node]] = {}
        self._read: set[tuple[str, str]] = set()
        # A source may be the table that a seed or a model builds.
        self._sources = {
            node.unique_id: workspace.sources_at(workspace.relation_of(node)) for node in workspace.builders.values()
        }
        named, self._named = NamedTables(workspace, context.manifest.nodes), set[str]()
        for node in nodes:
            analysis = self._analysis.get(node.unique_id)
            for parent in analysis.parents if analysis else node.parents:
                self._readers.setdefault(parent, []).append(node)
            if analysis:
                feeds = [*analysis.row_inputs, *(feed for column in analysis.columns for feed in column.feeds)]
                self._read.update((feed.unique_id, folded(feed.column)) for feed in feeds)
            built = {parent.unique_id for parent in workspace.built_parents(node)}
            self._named.update(key for _, key in named.read_by(node) if key != node.unique_id and key not in built)
        inactive = self._inactive_texts()
        self._named.update(key for text in inactive for _, key in named.named_in(text, workspace.project.name))
        self._referred = set[str]().union(*map(_referred_in, inactive), *map(self._referred_without_edge, nodes))
        self._in_foreign_keys = {
            (name, folded(column))
            for node in nodes
            for key in foreign_keys(node)
            for name in _referred_in(key["to"] or "")
            for column in key["to_columns"]
        }
        self._unanalysed = cache(self._unanalysed_text)

    def _inactive_texts(self) -> list[str]:
        """Code that only another target, other vars or an operation would reach."""
        disabled = [node for node in self._manifest.disabled_nodes() if node.resource_type != "test"]
        texts = [node.raw_code for node in disabled if isinstance(node, Code)]
        texts += [macro.macro_sql for macro in self._manifest.uncalled_macros()]
        variables = self._workspace.vars_read_by(" ".join(texts), self._manifest.project_name)  # one may hold a ref()
        return [*texts, *variables.values()]

    def _referred_without_edge(self, node: Node) -> set[str]:
        parents = {folded(self._manifest.nodes[key].name) for key in node.parents}
        return _referred_in(node.raw_code) - parents if isinstance(node, Code) else set()

    def _places(self, node: Node) -> list[str]:
        return [node.unique_id, *self._sources.get(node.unique_id, ())]

    def _readers_of(self, node: Node) -> list[Node]:
        return [reader for place in self._places(node) for reader in self._readers.get(place, ())]

    def _is_published(self, node: Node) -> bool:
        """So its readers are outside the project."""
        is_offered = isinstance(node, Model) and (node.access == "public" or bool(node.time_spine))
        is_spine = node.name == "metricflow_time_spine"
        return is_offered or is_spine or any(isinstance(reader, Exposure) for reader in self._readers_of(node))

    def _may_be_read_unseen(self, node: Node) -> bool:
        return node.unique_id in self._named or folded(node.name) in self._referred

    def of_node(self, node: Built | Source) -> Use:
        if self._readers_of(node) or self._is_published(node):
            return "used"
        return "unknown" if self._may_be_read_unseen(node) else "unused"

    def of_column(self, node: Built | Source, column: str) -> Use:
        """It is used if a value or the rows of something that reads the node depend on it."""
        name, places = folded(column), self._places(node)
        is_read = any((place, name) in self._read for place in places) or self._is_published(node)
        if is_read or (folded(node.name), name) in self._in_foreign_keys or self._needs(node, name):
            return "used"
        readers = self._readers_of(node)
        if self._may_be_read_unseen(node) or not all(self._is_understood(reader, places) for reader in readers):
            return "unknown"
        # An incremental model may read its own table.
        others = (self._unanalysed(each.unique_id) for each in (*readers, *[node] * node.keeps_history))
        return "unknown" if any(_has(sql.text, name) or sql.has_star for sql in others) else "unused"

    def _needs(self, node: Built | Source, name: str) -> bool:
        """Whether building or checking the node itself takes the column."""
        if isinstance(node, Snapshot):
            added = (node.config.get("snapshot_meta_column_names") or {}).values()
            if node.config.get("check_cols") == "all" or name.startswith("dbt_") or name in map(str, added):
                return True
        texts = [node.config.get(key) for key in _OWN_COLUMNS] + [*self._workspace.hook_texts(node)]
        texts += [each.get(key) for each in constraints_of(node) for key in ("columns", "expression")]
        return _has(" ".join(map(str, filter(None, texts))).casefold(), name)

    def _is_understood(self, reader: Node, places: list[str]) -> bool:
        analysis = self._analysis.get(reader.unique_id)
        if analysis is None or (isinstance(reader, Code) and not self._found.is_sure(reader.unique_id)):
            return False
        return not (analysis.opaque or analysis.unknown_columns or {*analysis.unread} & {*places})

    def _unanalysed_text(self, unique_id: str) -> _Unanalysed:
        node = self._manifest.nodes[unique_id]
        if not isinstance(node, Code):
            return _Unanalysed("", False)
        code, hooks = node.raw_code, self._workspace.hook_texts(node)
        first = _CONDITION.search(code)
        macros = self._manifest.macros_reached(node.depends_on.macros).values()
        if any(map(_CONDITION.search, macros)):
            texts = [code, *macros]
        else:
            # A name may be set above the condition that uses it.
            texts = [code[0 if "set " in code else first.start() :]] if first else []
        has_star = any(map(ALL_COLUMNS.search, [*hooks, *_BRANCHES.findall(code)]))
        return _Unanalysed(" ".join([*texts, *hooks]).casefold(), has_star)


def _referred_in(text: str) -> set[str]:
    return {
        folded(name) for arguments in _CALL.findall(text) for name in re.findall(r"""['"]([^'"]+)['"]""", arguments)
    }


def _has(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
