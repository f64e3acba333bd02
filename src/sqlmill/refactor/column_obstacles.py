"""Uses of a column that a rename can neither change nor compare: in hooks, in Python, in SQL that is not rendered."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlmill.graph.constraints import foreign_keys
from sqlmill.graph.nodes import Built, Code, GenericTest, Model, Node, Snapshot, UnitTest, search_name
from sqlmill.graph.walking import reachable
from sqlmill.metrics.definitions import filters_of
from sqlmill.project.config_keys import COLUMN_CONFIGS, HOOKS, KEYS
from sqlmill.refactor.calls import calls_in, hidden_parents
from sqlmill.refactor.column_uses import ColumnUses
from sqlmill.refactor.flow import UNKNOWN, Flow, NodeSites, Site
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.renamed import Intent
from sqlmill.refactor.tables import ReadersByName, may_be_incremental, may_keep_rows
from sqlmill.refactor.templates import only_sql
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Obstacle, Place
from sqlmill.sql.unrendered import ALL_COLUMNS

_USE_THOSE = "Rename it with that --target or those --vars, so that its history is kept."
_FREE_CONFIGS = ("sql_header", "fail_calc", "partitions", "options", "properties", "tblproperties")


class ColumnObstacles:
    def __init__(self, reader: Reader, flow: Flow, intent: Intent, aliased: set[Site]) -> None:
        self._reader, self._flow, self._intent, self._aliased = reader, flow, intent, aliased
        self._texts, self._manifest, self._old = reader.texts, reader.context.manifest, intent.old
        self._key = reader.rules.key
        self._name = word_pattern(intent.old)
        self._has_name = self._name.search

    def __iter__(self) -> Iterator[Obstacle]:
        for sites in self._flow.nodes.values():
            yield from self._in_sql(sites)
            yield from self._in_configs(sites.node)
        holders = [self._reader.nodes[key] for key in self._intent.holders]
        yield from self._by_table_name(holders)
        yield from self._of_versions(holders)
        for key in reachable(self._intent.holders, self._reader.children.__getitem__):
            yield from self._in_other_yaml(self._reader.nodes[key])
        for node in self._reader.with_foreign_keys:
            for text in (str(each["expression"] or "") for each in foreign_keys(node)):
                if self._has_name(text) and any(table.name in text for table in holders):
                    yield self._about(node, f"A foreign key names '{self._old}' in an expression. Use `to_columns`.")
        yield from self._in_unrendered()

    def _about(self, at: Site | Node, reason: str, node: Node | None = None) -> Obstacle:
        place = at if isinstance(at, Place | Node) else node
        assert place is not None
        return self._texts.obstacle(place, reason, self._old)

    def _text_of(self, node: Code) -> str:
        """All that it was given, but for the column that a test is declared on."""
        given = node.test_metadata["kwargs"] if isinstance(node, GenericTest) else {}
        arguments = [value for key, value in given.items() if key != "column_name"]
        return f"{self._manifest.text_of(node)} {arguments} {node.config.get('where')}"

    def _by_table_name(self, holders: list[Node]) -> Iterator[Obstacle]:
        readers = ReadersByName(self._reader, holders)

        def has_name(at: Code | Place) -> bool:
            return bool(self._has_name(self._texts.text_at(at) if isinstance(at, Place) else self._text_of(at)))

        enabled = [(node, table) for node, table in readers.enabled() if table.unique_id not in node.parents]
        for at, table in (*enabled, *(each for each in readers.inactive() if has_name(each[0]))):
            yield self._about(at, f"It reads the table of '{table.name}' without a ref, so it is not followed.")

    def _of_versions(self, holders: list[Node]) -> Iterator[Obstacle]:
        """The column's entry in YAML cannot have the old name for one version, and the new for another."""
        uses = ColumnUses(self._reader, self._old, self._intent.new)
        for node in holders:
            for other in self._manifest.by_name["ref", node.name]:
                if isinstance(other, Model) and other not in holders and any(map(self._has_name, other.columns)):
                    for use in set(uses.described(node)) & set(uses.described(other)):
                        reason = f"{search_name(other)} shares this entry, and keeps '{self._old}'."
                        yield self._about(use.place, f"{reason} List the column under each version.")

    def _in_sql(self, sites: NodeSites) -> Iterator[Obstacle]:
        node, old, is_table = sites.node, self._old, isinstance(sites.node, Model | Snapshot)
        if sites.reading.failure:
            if is_table or self._has_name(self._text_of(node)):
                yield self._about(node, f"'{old}' cannot be followed through '{node.name}'. {sites.reading.failure}")
            return
        if not all(names.is_understood for names in sites.names):
            yield self._about(node, f"The SQL of '{node.name}' is not fully understood.")
            return
        for place in sites.reading.unreached:
            yield self._about(place, f"This '{old}' does not reach the compiled SQL, so its meaning is not known.")
        for site, meant in sites.refers.items():
            if site not in self._aliased and any(map(self._may_be_the_column, meant)):
                what = f"whether '{node.name}' passes '{old}' on" if isinstance(site, str) else f"which '{old}' this is"
                yield self._about(site, f"It is not clear {what}.", node)
        for site in sites.torn(self._flow.sites):
            reason = f"This also stands for another '{old}', by USING, a union by name or an alias."
            yield self._about(site, f"{reason} That one is not renamed, so write the match out, as with ON.", node)
        yield from self._in_macros_and_vars(sites)
        if node.unique_id in self._intent.holders:
            yield from self._of_other_columns(sites)
            if may_be_incremental(node):
                yield self._about(node, f"'{node.name}' is incremental under other settings. {_USE_THOSE}")
            elif may_keep_rows(self._reader, node) and not node.keeps_history:
                yield self._about(
                    node, f"'{node.name}' may keep its rows in a way that a rename cannot be declared to."
                )

    def _may_be_the_column(self, site: Site) -> bool:
        """A disabled node is not followed, so it may pass the column on if it reads a node that has it."""
        disabled = self._manifest.disabled

        def read_by(unique_id: str) -> list[str]:
            return [key for node in disabled.get(unique_id, ()) for key in hidden_parents(self._manifest, node)]

        if not isinstance(site, str) or site in self._reader.nodes:
            return False
        return site == UNKNOWN or not self._intent.holders.isdisjoint(reachable([site], read_by))

    def _in_macros_and_vars(self, sites: NodeSites) -> Iterator[Obstacle]:
        """Vars and the project's own macros that have the name, and did not write it this time."""
        for rendering in sites.reading.renderings:
            if any(each.end() not in rendering.located.ends for each in self._name.finditer(rendering.sql)):
                return
        node = sites.node
        for var, value in self._reader.workspace.vars_read_by(self._manifest.text_of(node), node.package_name).items():
            if self._has_name(value):
                yield self._about(node, f"'{node.name}' may read the var '{var}', which names '{self._old}'.")
        for key in self._manifest.macros_reached(node.depends_on.macros):
            macro = self._reader.workspace.macros.by_id[key]
            if self._texts.is_own(macro.shown_path) and self._has_name(only_sql(macro.block.body)):
                reason = f"The macro '{macro.node.name}' names '{self._old}' in SQL that '{node.name}' may get."
                yield Obstacle(macro.shown_path, macro.block.line, reason)

    def _of_other_columns(self, sites: NodeSites) -> Iterator[Obstacle]:
        """The table may have a column of the new name that its SQL does not show."""
        node, new, present = sites.node, self._intent.new, self._stored(sites.node.unique_id)
        shape = sites.names[0].shape
        unlisted = [rest.parent for rest in shape.rests] if shape else []
        if (unlisted or node.keeps_history) and {self._key(new), self._key(self._old)} <= present:
            yield self._about(node, f"The table of '{node.name}' has a column '{new}' already.")
        elif not present and not all(parent and self._lacks_new_name(parent) for parent in unlisted):
            yield self._about(
                node, f"Not all columns of '{node.name}' are known, so one may be '{new}'. Build it first."
            )

    def _stored(self, unique_id: str) -> set[str]:
        table = self._reader.analysing.found.stored.get(unique_id)
        return {self._key(name) for name, _, _ in table.columns} if table else set()

    def _lacks_new_name(self, unique_id: str) -> bool:
        """Whether that is sure, from its table or from those that its columns come from."""
        if present := self._stored(unique_id):
            return self._key(self._intent.new) not in present
        known = self._reader.analysing.found.analysis.get(unique_id)
        if known is None or known.column(self._intent.new):
            return False
        is_sure = self._reader.analysing.found.is_sure(unique_id) and not known.opaque
        return known.complete or (is_sure and all(map(self._lacks_new_name, known.parents)))

    def _in_configs(self, node: Code) -> Iterator[Obstacle]:
        is_holder = node.unique_id in self._intent.holders
        hooks = " ".join(self._reader.workspace.hook_texts(node))
        if self._has_name(hooks) and (is_holder or "ref(" in hooks):
            yield self._about(node, f"A hook of '{node.name}' names '{self._old}'.")
        for key, value in node.config.items():
            is_free = key in _FREE_CONFIGS or (key not in KEYS and key not in HOOKS)
            if (
                is_free
                and (is_holder or key == "fail_calc")
                and value
                and self._has_name(str(value).replace("count(*)", ""))
            ):
                yield self._about(node, f"The config {key} of '{node.name}' names '{self._old}'.")

    def _in_other_yaml(self, node: Node) -> Iterator[Obstacle]:
        old = self._old
        if any(self._has_name(only_sql(text)) for text in filters_of(node)):
            yield self._about(node, f"A filter of '{node.name}' names '{old}' itself, and not a dimension.")
        if (
            isinstance(node, UnitTest)
            and node.parents[0] in self._flow.nodes
            and self._has_name(str(node.overrides or ""))
        ):
            yield self._about(node, f"An override of '{node.name}' names '{old}'.")

    def _is_read_in(self, node: Node, table: Node) -> bool:
        """Whether one of the node's variants reads the table, and so is compared."""
        sites = self._flow.nodes.get(node.unique_id)
        name = str(self._reader.context.relation_to_read(table)) if isinstance(table, Built) else None
        return bool(sites and name and any(name in each.sql for each in sites.reading.renderings))

    def _may_pass_on(self, node: Code) -> bool:
        return bool(ALL_COLUMNS.search(node.raw_code)) and self._may_be_the_column(node.unique_id)

    def _in_disabled_holder(self, node: Code) -> Iterator[Obstacle]:
        is_built_elsewhere = node.unrendered_config.get("enabled") is not False  # as a var or the target decides
        if is_built_elsewhere and node.unique_id in self._intent.holders:
            yield self._about(node, f"This takes the place of '{node.name}' when it is enabled, and is not changed.")
        elif is_built_elsewhere and node.keeps_history:
            yield self._about(node, f"'{node.name}' may store '{self._old}' when it is enabled. {_USE_THOSE}")
        elif self._has_name(str([*node.columns, *map(node.config.get, COLUMN_CONFIGS)])):
            yield self._about(node, f"'{node.name}' names '{self._old}' in YAML or a config, for when it is enabled.")

    def _in_unrendered(self) -> Iterator[Obstacle]:
        """Disabled nodes, refs in branches that are not taken, and macros."""
        manifest, disabled = self._manifest, self._manifest.disabled_nodes()
        holders = {key: self._reader.nodes[key] for key in self._intent.holders}
        for node in disabled:
            is_twin = node.unique_id in self._intent.holders
            if isinstance(node, Model | Snapshot) and (is_twin or self._may_pass_on(node)):
                holders[node.unique_id] = node
                yield from self._in_disabled_holder(node)
        names = {node.name for node in holders.values()}

        def read_in(text: str, package: str) -> list[Node]:
            calls = calls_in(manifest, text, package) if any(name in text for name in names) else ()
            return [call.node for call in calls if call.node.unique_id in holders]

        for node in (*manifest.nodes.values(), *disabled):
            if isinstance(node, UnitTest) and node.unique_id not in manifest.nodes:
                for given in node.given:
                    if read_in(given["input"], node.package_name) and self._has_name(str(given["rows"])):
                        yield self._about(node, f"The disabled unit test '{node.name}' names '{self._old}'.")
            elif isinstance(node, Code):
                is_enabled = node.config.get("enabled", True)
                text = str(node.test_metadata["kwargs"]) if isinstance(node, GenericTest) else node.raw_code
                for table in read_in(re.sub(r"\{#.*?#\}", "", text, flags=re.S), node.package_name):
                    is_followed = is_enabled and (table.unique_id in node.parents or self._is_read_in(node, table))
                    searched = self._text_of(node) if isinstance(node, GenericTest) else text
                    if not is_followed and self._has_name(searched):
                        when = "under other settings" if is_enabled else "when it is enabled"
                        yield self._about(node, f"'{node.name}' reads '{table.name}' {when}, and names '{self._old}'.")
        used = manifest.macros_reached(key for each in self._flow.nodes.values() for key in each.node.depends_on.macros)
        for key, macro in self._reader.workspace.macros.by_id.items():
            body = macro.block.body
            if key not in used and (tables := read_in(body, macro.node.package_name)) and self._has_name(body):
                reason = f"The macro '{macro.node.name}' reads '{tables[0].name}', and names '{self._old}'."
                yield Obstacle(macro.shown_path, macro.block.line, reason)
