"""What ties a node to its table apart from `ref()`: rows that only the table has, and SQL that names it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sqlmill.graph.constraints import foreign_keys
from sqlmill.graph.nodes import Built, Code, Model, Node
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.templates import code_tags, strings_in
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Place
from sqlmill.run.named_tables import NamedTables


def may_be_incremental(node: Node) -> bool:
    """Whether other settings may make it so, as in `'incremental' if target.name == 'prod' else 'table'`."""
    if not isinstance(node, Model) or node.keeps_history:
        return False
    written = [
        node.raw_code[each.start : each.end] for each in strings_in(node.raw_code) if each.config == "materialized"
    ]
    return any("incremental" in str(text) for text in (*written, node.unrendered_config.get("materialized")))


def may_keep_rows(reader: Reader, node: Node) -> bool:
    """Whether a table may hold rows that a build cannot make again, by its materialization or by reading itself."""
    if node.keeps_history or may_be_incremental(node):
        return True
    if not isinstance(node, Model) or node.materialized in ("view", "ephemeral"):
        return False
    if node.materialized != "table" and reader.analysing.found.inputs.has_custom_materialization(node):
        return True
    reader.analyse([node.unique_id])
    tags = " ".join(tag[0] for tag in code_tags(node.raw_code) if not re.match(r"\W*config\(", tag[0]))
    is_read = re.search(r"\bthis\b(?!\.)|get_relation\([^)]*\bthis\.(?:name|identifier|table)", tags)
    return bool(is_read) or str(node.relation_name) in reader.analysing.found.sql.get(node.unique_id, "")


class ReadersByName:
    """What reads these tables as a source, or by their names in the database. Each comes with the table's node."""

    def __init__(self, reader: Reader, tables: Iterable[Node]) -> None:
        self._reader, self._workspace = reader, reader.workspace
        self._tables = {node.unique_id: node for node in tables if isinstance(node, Built) and node.relation_name}
        self._named = NamedTables(reader.workspace, self._tables)

    def enabled(self) -> Iterator[tuple[Node, Built]]:
        for node in self._reader.nodes.values():
            if node.resource_type != "unit_test":
                yield from ((node, table) for table in self._read_by(node))
            for constraint in foreign_keys(node):
                written = re.sub(r"\bref\(.*?\)", "", f"{constraint['to'] or ''} {constraint['expression'] or ''}")
                yield from ((node, each) for each in self._tables.values() if word_pattern(each.alias).search(written))

    def inactive(self) -> Iterator[tuple[Code | Place, Built]]:
        """Disabled nodes, and the places of macros that no node calls."""
        manifest = self._workspace.manifest
        for node in manifest.disabled_nodes():
            if isinstance(node, Code):
                yield from ((node, table) for table in self._read_by(node))
        for macro in manifest.uncalled_macros():
            for _, key in self._named.named_in(macro.macro_sql, macro.package_name):
                yield self._reader.texts.macro(self._workspace.macros.by_id[macro.unique_id]), self._tables[key]

    def in_own_hooks(self) -> Iterator[Built]:
        """A hook may also compare `this.name` with a text, so any mention counts but for another schema's table."""
        for table in self._tables.values():
            hooks = re.sub(r"\b(?:ref|source)\([^()]*\)", "", " ".join(self._workspace.hook_texts(table)))
            is_named = any(key == table.unique_id for _, key in self._named.named_in(hooks, table.package_name))
            if is_named or re.search(rf"(?<![\w.]){re.escape(table.alias)}(?![\w.])", hooks, re.IGNORECASE):
                yield table

    def _read_by(self, node: Node) -> Iterator[Built]:
        return (self._tables[key] for _, key in self._named.read_by(node) if key != node.unique_id)
