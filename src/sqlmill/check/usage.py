"""Whether anything in a project uses a node or a column. A test is no use."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal

from sqlmill.check.analysis import ProjectAnalysis
from sqlmill.check.semantic_columns import with_semantic_columns
from sqlmill.context.run_context import RunContext
from sqlmill.graph.coverage import folded
from sqlmill.graph.nodes import Built, Code, Exposure, Model, Node, Snapshot, Source
from sqlmill.run.named_tables import NamedTables

Use = Literal["used", "unused", "unknown"]
_CALL = re.compile(r"\b(?:ref|source)\(([^()]*)\)")
_CONDITION = re.compile(r"\{%[-+]?\s*if\b|\{\{[^}]*\bif\b")
# The configs that name a node's own columns.
_OWN_COLUMNS = (
    *("unique_key", "updated_at", "check_cols", "event_time", "partition_by", "cluster_by", "indexes", "sort", "dist"),
    *("incremental_predicates", "merge_update_columns", "merge_exclude_columns", "loaded_at_field", "loaded_at_query"),
    *("freshness", "pre-hook", "post-hook"),
)


class Usage:
    def __init__(self, context: RunContext, found: ProjectAnalysis) -> None:
        """`found` covers every node that has SQL."""
        self._found, self._manifest, workspace = found, context.manifest, context.workspace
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
        self._referred = self._references_without_edges(nodes)
        self._words_under_conditions = cache(self._conditional_words)

    def _references_without_edges(self, nodes: list[Node]) -> set[str]:
        """The names in a ref() or source() that only another target, other vars or an operation would reach."""
        manifest, names = self._manifest, set[str]()
        for node in nodes:
            if isinstance(node, Code):
                names |= _referred_in(node.raw_code) - {folded(manifest.nodes[key].name) for key in node.parents}
        disabled = [node for same in manifest.disabled.values() for node in same if node.resource_type != "test"]
        called = manifest.macros_reached(
            key for node in nodes if isinstance(node, Code) for key in node.depends_on.macros
        )
        own = [each for each in manifest.macros.values() if each.package_name == manifest.project_name]
        texts = [node.raw_code for node in disabled if isinstance(node, Code)]
        texts += [macro.macro_sql for macro in own if macro.unique_id not in called]
        return names.union(*map(_referred_in, texts))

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
        if any((place, name) in self._read for place in places) or self._is_published(node) or _needs(node, name):
            return "used"
        readers = self._readers_of(node)
        if self._may_be_read_unseen(node) or not all(self._is_understood(reader, places) for reader in readers):
            return "unknown"
        # An incremental model may read its own table.
        writers = [*readers, *[node] * node.keeps_history]
        return (
            "unknown" if any(_has(self._words_under_conditions(each.unique_id), name) for each in writers) else "unused"
        )

    def _is_understood(self, reader: Node, places: list[str]) -> bool:
        analysis = self._analysis.get(reader.unique_id)
        if analysis is None or (isinstance(reader, Code) and not self._found.is_sure(reader.unique_id)):
            return False
        return not (analysis.opaque or analysis.unknown_columns or {*analysis.unread} & {*places})

    def _conditional_words(self, unique_id: str) -> str:
        """The text of a node that may send SQL other than what was analysed: another branch, or a hook."""
        node = self._manifest.nodes[unique_id]
        if not isinstance(node, Code):
            return ""
        macros = self._manifest.macros_reached(node.depends_on.macros).values()
        if any(map(_CONDITION.search, macros)):
            texts = [node.raw_code, *macros]
        else:
            first = _CONDITION.search(node.raw_code)
            # A name may be set above the condition that uses it.
            texts = [node.raw_code[0 if "set " in node.raw_code else first.start() :]] if first else []
        return " ".join([*texts, *(hook["sql"] for hook in node.hooks)]).casefold()


def _referred_in(text: str) -> set[str]:
    return {
        folded(name) for arguments in _CALL.findall(text) for name in re.findall(r"""['"]([^'"]+)['"]""", arguments)
    }


def _has(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))


def _needs(node: Built | Source, name: str) -> bool:
    """Whether building or checking the node itself takes the column."""
    if isinstance(node, Snapshot):
        added = (node.config.get("snapshot_meta_column_names") or {}).values()
        if node.config.get("check_cols") == "all" or name.startswith("dbt_") or name in map(str, added):
            return True
    return _has(" ".join(str(node.config[key]) for key in _OWN_COLUMNS if node.config.get(key)).casefold(), name)
