"""Where a model, a source, a macro, a CTE or a column is defined and used.

Only the nodes that a name reaches are compiled, with their ancestors.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sqlmill.check.analysis import Analysing
from sqlmill.context.run_context import RunContext
from sqlmill.graph.nodes import Built, Code, Node, Source
from sqlmill.refactor.calls import calls_in
from sqlmill.refactor.column_uses import ColumnUses
from sqlmill.refactor.flow import ColumnName, Site
from sqlmill.refactor.model_uses import ModelUses
from sqlmill.refactor.names import end_of
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.templates import code_tags
from sqlmill.refactor.values import Place, Symbol
from sqlmill.workspace.macros import UserMacro

_WORD = re.compile(r'(?<=")\w[^"\n]*\w(?=")|\w+')
_MACRO_CALL = re.compile(r"(?<![\w.])(?:(\w+)\.)?(\w+)\s*\(")


class Occurrences:
    def __init__(self, context: RunContext, analysing: Analysing) -> None:
        """It holds for the project as it is now. `analysing` must be able to add any node that is asked about."""
        self.reader = Reader(context, analysing)
        self._workspace, self._manifest, self._texts = context.workspace, context.manifest, self.reader.texts
        self._columns: dict[str, ColumnName] = {}

    def at(self, path: str, offset: int) -> Symbol | None:
        text = self._texts.read(path)
        line = text.rfind("\n", 0, offset) + 1
        for call in calls_in(self._manifest, text, self._manifest.project_name):
            if call.whole[0] <= offset < call.whole[1]:
                return _of_node(call.node, Place(path, *call.name))
        for macro, place in self._macros_in(path):
            if place.start <= offset <= place.end:
                return Symbol("macro", macro.node.unique_id, macro.node.name, place)
        for pattern in (re.compile(r"\w+"), _WORD):  # a quoted name may have spaces
            words = (Place(path, *each.span()) for each in pattern.finditer(text, line))
            word = next((each for each in words if each.end >= offset), None)
            if word and word.start <= offset and (symbol := self._named_at(word)):
                return symbol
        return None

    def definitions(self, symbol: Symbol) -> list[Place]:
        if symbol.kind == "macro":
            macro = self._workspace.macros.by_id[symbol.unique_id]
            return self._texts.words(self._texts.macro(macro), macro.block.name)[:1]
        node = self._node_of(symbol)
        if symbol.kind == "cte":
            return _sorted(defined for used, defined in self._ctes(node, symbol.name) if used == symbol.place)
        if symbol.kind != "column":
            return [ModelUses(self.reader, node).definition()]
        return _sorted(self._defining(*first, symbol.name) for first in self._first_sites(symbol))

    def references(self, symbol: Symbol) -> list[Place]:
        """With its definitions, unless it is a whole file."""
        defined = [place for place in self.definitions(symbol) if place.end]
        if symbol.kind == "macro":
            return _sorted([*defined, *self._calls_of(symbol.unique_id)])
        node = self._node_of(symbol)
        if symbol.kind == "cte":
            return _sorted(used for used, definition in self._ctes(node, symbol.name) if definition in defined)
        if symbol.kind != "column":
            uses = ModelUses(self.reader, node)
            return _sorted([*defined, *uses.in_readers(), *uses.in_settings()])
        column, starts = self.column(symbol.name), dict[str, set[Site]]()
        for unique_id, site in self._first_sites(symbol):
            starts.setdefault(unique_id, set()).add(site)
        flow, outside = column.follow(starts), ColumnUses(self.reader, symbol.name, symbol.name)
        in_yaml = (use.place for key in flow.holders for use in outside.of(self.reader.nodes[key]))
        return _sorted([*(site for site in flow.sites if isinstance(site, Place)), *in_yaml])

    def column(self, name: str) -> ColumnName:
        return self._columns.setdefault(name, ColumnName(self.reader, name))

    def site_of(self, symbol: Symbol) -> Site:
        """A column's place in SQL, or else its node's column."""
        own = self.column(symbol.name).in_node(symbol.unique_id) if symbol.place else None
        return symbol.place if own and symbol.place and symbol.place in own.refers else symbol.unique_id

    def _node_of(self, symbol: Symbol) -> Node:
        return self.reader.nodes.get(symbol.unique_id) or self._manifest.disabled[symbol.unique_id][0]

    def _first_sites(self, symbol: Symbol) -> list[tuple[str, Site]]:
        column = self.column(symbol.name)
        return column.first_of(column.back_from(symbol.unique_id, self.site_of(symbol)))

    def _defining(self, unique_id: str, site: Site, name: str) -> Place:
        """A column that no word of SQL defines is shown in its YAML, or else by its node."""
        if isinstance(site, Place):
            return site
        node = self.reader.nodes[unique_id]
        described = next(ColumnUses(self.reader, name, name).described(node), None)
        return described.place if described else ModelUses(self.reader, node).definition()

    def _named_at(self, place: Place) -> Symbol | None:
        word, rules = self._texts.text_at(place), self.reader.rules
        is_quoted = self._texts.read(place.path)[place.start - 1 : place.start] in ('"', "`")
        names = list(dict.fromkeys([rules.spelling(word, is_quoted), rules.spelling(word)]))
        own = self._nodes_in(place.path)
        for node in own:
            if node.name == word and isinstance(node, Built | Source) and node.resource_type != "test":
                uses = ModelUses(self.reader, node)
                if place in (uses.definition(), *uses.in_settings()):
                    return _of_node(node, place)
        for name in names:
            for holder in self._holders(own):
                if any(use.place == place for use in ColumnUses(self.reader, name, name).of(holder)):
                    return Symbol("column", holder.unique_id, name, place)
            for node in own:
                if isinstance(node, Code) and self._may_hold(node, place):
                    if (sites := self.column(name).in_node(node.unique_id)) and place in sites.refers:
                        return Symbol("column", node.unique_id, name, place)
                    if any(used == place for used, _ in self._ctes(node, name)):
                        return Symbol("cte", node.unique_id, name, place)
        return None

    def _nodes_in(self, path: str) -> list[Node]:
        """Those that the file holds or describes."""
        packages, ending = self._workspace.packages, path.rpartition("/")[2]
        found = []
        for node in self.reader.nodes.values():
            patch = getattr(node, "patch_path", None) or ""
            if node.original_file_path.endswith(ending) or patch.endswith(ending):
                package, _, inner = patch.partition("://")
                if path in (self._workspace.shown_path(node), patch and packages[package].shown(inner)):
                    found.append(node)
        return found

    def _holders(self, nodes: list[Node]) -> list[Node]:
        """The tables whose columns the YAML or the configs of these nodes may name."""
        keys: list[str] = []
        for node in nodes:
            keys += [node.unique_id, *(node.parents if node.resource_type in ("unit_test", "semantic_model") else ())]
            keys += self.reader.nodes[node.parents[0]].parents if node.resource_type == "unit_test" else ()
        found = map(self.reader.nodes.__getitem__, dict.fromkeys(keys))
        return [node for node in found if node.resource_type in ("model", "seed", "snapshot", "source")]

    def _may_hold(self, node: Code, place: Place) -> bool:
        declared = self._texts.declaration(node)
        around = declared and declared[1][-1]
        code = Place(place.path, around.start_mark.index, around.end_mark.index) if around else self._texts.code(node)
        return bool(code and code.path == place.path and code.start <= place.start < code.end)

    def _ctes(self, node: Node, name: str) -> Iterator[tuple[Place, Place]]:
        """Each place that names such a CTE, with the place that defines it."""
        for rendering in self.reader.read(node, name).renderings if isinstance(node, Code) else ():
            ends = rendering.located.ends
            for pair in self.reader.names(rendering.sql, {}).ctes_named(self.reader.rules.key(name)):
                used, defined = (ends.get(end_of(each)) for each in pair)
                if used and defined:
                    yield used, defined

    def _macros_in(self, path: str) -> Iterator[tuple[UserMacro, Place]]:
        """Each macro that the file defines or calls, with the place of its name."""
        macros, text = self._workspace.macros, self._texts.read(path)
        owners = (each for each in self._workspace.packages.values() if each.shown_root)
        package = next((each.name for each in owners if path.startswith(each.shown_root)), macros.root)
        for tag in code_tags(text):
            for call in _MACRO_CALL.finditer(text, *tag.span()):
                name = f"test_{call[2]}" if tag["tag"] in ("test", "data_test") else call[2]
                found = macros.find_in(call[1], name) if call[1] else macros.find(name, package)
                if isinstance(found, UserMacro):
                    yield found, Place(path, *call.span(2))

    def _calls_of(self, unique_id: str) -> Iterator[Place]:
        workspace, nodes = self._workspace, self.reader.nodes.values()
        callers = [node for node in nodes if isinstance(node, Code) and unique_id in node.depends_on.macros]
        paths = [workspace.shown_path(node) for node in callers]
        macros = workspace.macros.by_id.values()
        paths += [macro.shown_path for macro in macros if unique_id in macro.node.depends_on["macros"]]
        for path in dict.fromkeys(paths):
            yield from (place for macro, place in self._macros_in(path) if macro.node.unique_id == unique_id)


def _of_node(node: Node, place: Place) -> Symbol:
    return Symbol("source" if node.resource_type == "source" else "model", node.unique_id, node.name, place)


def _sorted(places: Iterable[Place]) -> list[Place]:
    return sorted(set(places))
