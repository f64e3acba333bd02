"""Following a column's name through CTEs, subqueries, `*` and child nodes.

Lineage follows a value, whatever it is called. This follows a name, and so ends at an alias.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sqlglot import exp

from sqlmill.graph.nodes import Code, Model, Snapshot
from sqlmill.graph.walking import reachable
from sqlmill.refactor.names import Names, end_of, start_of
from sqlmill.refactor.reader import Reader, Reading, Rendering
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Place
from sqlmill.sql.analysis.shapes import Origin


class Made(NamedTuple):
    """An identifier that a macro wrote, and no word of the node's own text."""

    unique_id: str
    sql: str
    start: int


Site = Place | Made | str  # a unique_id stands for that node's output column
UNKNOWN = ""  # among the sites that a name refers to


class NodeSites:
    """The places where one node has the name, in all its variants together, and what each refers to."""

    def __init__(self, reader: Reader, node: Code, name: str, key: str) -> None:
        self.node, self.reading = node, reader.read(node, name)
        self.refers: dict[Site, set[Site]] = {}  # nothing, for a definition
        self.quoted: set[Site] = set()
        self.items: set[Site] = set()  # of a select list, that are just the name and so can take an alias
        self.names: list[Names] = []
        for rendering in self.reading.renderings:
            if isinstance(node, Model | Snapshot) or word_pattern(name).search(rendering.sql):
                self.names.append(reader.names(rendering.sql, reader.tables_of(node)))
                self._add(rendering, self.names[-1], name, key)

    def _add(self, rendering: Rendering, names: Names, name: str, key: str) -> None:
        unique_id, named = self.node.unique_id, list(names.columns_named(key))
        places = {start_of(each): rendering.located.ends.get(end_of(each)) for each, _ in named}

        def site_at(start: int) -> Site:
            return places.get(start) or Made(unique_id, rendering.sql, start)

        def as_sites(origins: frozenset[Origin]) -> set[Site]:
            return {site_at(each) if isinstance(each, int) else each.unique_id for each in origins} or {UNKNOWN}

        for identifier, meant in named:
            site, parent = site_at(start_of(identifier)), identifier.parent
            self.refers.setdefault(site, set()).update(set() if meant is None else as_sites(meant) - {site})
            if identifier.quoted:
                self.quoted.add(site)
            if isinstance(parent, exp.Column) and isinstance(parent.parent, exp.Select):
                self.items.add(site)
        if isinstance(self.node, Model | Snapshot) and (origins := names.output(name, key)) is not None:
            self.refers.setdefault(unique_id, set()).update(as_sites(origins) - {unique_id})

    def following(self, sites: set[Site]) -> set[Site]:
        """Those sites, and all of this node's that take their name from them."""
        found = set(sites)
        while more := {site for site, meant in self.refers.items() if site not in found and meant & found}:
            found |= more
        return found

    def leading_to(self, site: Site) -> list[Site]:
        """The site and all that it takes its name from, as far as the node's parents."""
        return reachable([site], lambda each: self.refers.get(each, ()))

    def aliases_behind(self, site: Site) -> set[Site]:
        """The aliases that a site's name comes from, if all the way from them is in the node's own text."""
        way = set(self.leading_to(site)) - {self.node.unique_id}
        return (
            {each for each in way if not self.refers[each]} if all(isinstance(each, Place) for each in way) else set()
        )

    def torn(self, renamed: set[Site]) -> list[Site]:
        """Sites that refer both to one that is renamed and to one that is not."""
        return [site for site, meant in self.refers.items() if meant & renamed and meant - renamed]


class Flow(NamedTuple):
    sites: set[Site]
    nodes: dict[str, NodeSites]  # all that have the column, or read a node that has

    @property
    def holders(self) -> list[str]:
        """The nodes that give the column, by unique_id."""
        return sorted(site for site in self.sites if isinstance(site, str))


class ColumnName:
    """One name of a column, in any node. A node is compiled when the name first reaches it."""

    def __init__(self, reader: Reader, name: str) -> None:
        """`name` is spelt as the database stores it."""
        self.reader, self.name, self.key = reader, name, reader.rules.key(name)
        self._nodes: dict[str, NodeSites] = {}

    def in_node(self, unique_id: str) -> NodeSites | None:
        node = self.reader.nodes.get(unique_id)
        if unique_id not in self._nodes and isinstance(node, Code):
            self._nodes[unique_id] = NodeSites(self.reader, node, self.name, self.key)
        return self._nodes.get(unique_id)

    def back_from(self, unique_id: str, site: Site) -> list[tuple[str, Site]]:
        """The site and all that it takes its name from, in any ancestor, nearest first, each with its node."""
        return reachable([(unique_id, site)], lambda reached: self._before(*reached))

    def _before(self, unique_id: str, site: Site) -> Iterator[tuple[str, Site]]:
        own = self.in_node(unique_id)
        for each in sorted(own.refers.get(site, ()), key=str) if own else ():
            if not isinstance(each, str):
                yield unique_id, each
            elif each in self.reader.nodes:
                yield each, each

    def first_of(self, way: Iterable[tuple[str, Site]]) -> list[tuple[str, Site]]:
        """Those that take their name from nothing else."""
        return [reached for reached in way if not any(self._before(*reached))]

    def follow(self, starts: Mapping[str, set[Site]]) -> Flow:
        """All that takes its name from these sites, which are given by node."""
        flow = Flow({site for sites in starts.values() for site in sites}, {})
        pending, passed_on = list(starts), set()
        for unique_id in pending:
            if own := self.in_node(unique_id):
                flow.nodes[unique_id] = own
                flow.sites.update(own.following(flow.sites))
            if unique_id in flow.sites and unique_id not in passed_on:
                passed_on.add(unique_id)
                pending += self.reader.children[unique_id]
        return flow


def steering_in(reading: Reading) -> set[Place]:
    return {place for rendering in reading.renderings for place in rendering.located.steering}
