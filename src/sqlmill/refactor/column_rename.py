"""Renaming a column, in its model and in every node that it reaches under the same name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from sqlmill.builtins.materializations.renames import declared_renames
from sqlmill.errors import UsageError, suggest
from sqlmill.file_changes import Edit
from sqlmill.graph.nodes import Code, Model, Node, Snapshot
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.column_obstacles import ColumnObstacles
from sqlmill.refactor.column_uses import ColumnUses
from sqlmill.refactor.flow import ColumnName, Flow, Made, NodeSites, Site, steering_in
from sqlmill.refactor.generated_names import follow_test_names
from sqlmill.refactor.plan import Plan
from sqlmill.refactor.proof import Load, prove
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.renamed import Intent
from sqlmill.refactor.values import Obstacle, Place, Rename

_DECLARED = re.compile(r"""['"]renamed_columns['"]\s*:\s*(\{[^{}]*\})""")


def stored_name(reader: Reader, node: Node, name: str) -> str:
    """The column that a user means, as the database spells it."""
    reader.analyse([node.unique_id])
    known = reader.analysing.found.analysis.get(node.unique_id)
    if column := known and (known.column(name) or known.column(name.strip('"'))):
        return column.name
    if known and known.complete:
        hint = suggest(name, [column.name for column in known.columns])
        raise UsageError(f"'{node.name}' has no column '{name}'.{hint}")
    return reader.rules.spelling(name.strip('"'), name.startswith('"'))


class ColumnRename:
    def __init__(self, column: ColumnName, load: Load, new: str) -> None:
        self._column, self._load, self._new = column, load, new
        self._reader, self._texts, self._rules = column.reader, column.reader.texts, column.reader.rules
        self._aliased: set[Site] = set()  # items of a select list that keep their name and get the new one as an alias
        self._notes: list[str] = []
        self._check_name()

    def _check_name(self) -> None:
        new, rules = self._new, self._rules
        if not re.fullmatch(r"[^\W\d]\w*", new) or len(rules.spelling(new)) < len(new):
            raise UsageError(f"'{new}' would need quotes, or is too long. Use letters, digits and underscores.")
        if rules.key(rules.spelling(new)) == self._column.key:
            raise UsageError(f"To the database, '{new}' is the name that the column has.")
        if rules.is_reserved(new) or new.lower() in self._reader.context.engine.dialect.bare_functions:
            raise UsageError(f"'{new}' is a reserved word in SQL. Choose another name.")

    def of(self, unique_id: str, site: Site) -> Rename:
        """A site in SQL leads back to the first of the project's models that gives the name."""
        column, nodes = self._column, self._reader.nodes
        if isinstance(site, str):
            return self._of_node(nodes[site])
        way = column.back_from(unique_id, site)
        giving = [key for key, each in way if each == key and self._can_change(nodes[key])]
        first = [each for _, each in column.first_of(way)]
        if not giving and all(isinstance(each, Place) for each in first):
            return self._from_sites({unique_id: set(first)})
        own = column.in_node(unique_id)
        if not (giving or (own and site in own.leading_to(unique_id))):
            raise UsageError(f"'{column.name}' is given its name outside this project's models.")
        return self._of_node(nodes[giving[-1] if giving else unique_id])

    def _can_change(self, node: Node) -> bool:
        return isinstance(node, Model | Snapshot) and node.package_name == self._reader.workspace.project.name

    def _of_node(self, node: Node) -> Rename:
        if not self._can_change(node):
            raise UsageError(f"'{node.name}' is not one of this project's models or snapshots, so its columns stay.")
        own = self._column.in_node(node.unique_id)
        assert own is not None
        behind = [site for site in own.leading_to(node.unique_id)[1:] if not isinstance(site, Made)]
        parent = self._reader.nodes.get(behind[0]) if len(behind) == 1 and isinstance(behind[0], str) else None
        if parent and self._can_change(parent):
            self._notes.append(f"'{node.name}' passes the column on from '{parent.name}', so it is renamed there.")
            return self._of_node(parent)
        if obstacles := list(self._without_a_place(own)):
            return Plan(self._reader).concluded(obstacles)
        return self._from_sites({node.unique_id: self._first_sites(own)})

    def _without_a_place(self, own: NodeSites) -> Iterator[Obstacle]:
        node, old = own.node, self._column.name
        if own.reading.failure or not all(names.is_understood for names in own.names):
            reason = own.reading.failure or "Its SQL is not fully understood."
            yield self._texts.obstacle(node, f"The columns of '{node.name}' are not known. {reason}")
            return
        for site in own.refers.get(node.unique_id) or [None]:
            if isinstance(site, str) and (parent := self._reader.nodes.get(site)):
                reason = (
                    f"'{old}' comes from the {parent.resource_type} '{parent.name}' through *. List it in the select."
                )
                yield self._texts.obstacle(node, reason)
            elif not isinstance(site, Place):
                yield self._texts.obstacle(node, f"No word of this file gives '{old}' its name; a macro may.", old)

    def _first_sites(self, own: NodeSites) -> set[Site]:
        """The aliases that define the name, if all is in the node's own text. Or else the items that give it last."""
        defining, last = own.aliases_behind(own.node.unique_id), own.refers[own.node.unique_id]
        if defining and not own.torn(own.following(defining)):
            return defining
        renamed = own.following(last)
        self._aliased = {site for site in last & own.items if not own.refers[site] & renamed}
        return set(last)

    def _from_sites(self, starts: Mapping[str, set[Site]]) -> Rename:
        flow = self._follow(starts)
        intent = Intent(self._column.name, self._rules.spelling(self._new), frozenset(flow.holders))
        plan = Plan(self._reader)
        plan.notes += self._notes
        if obstacles := [*ColumnObstacles(self._reader, flow, intent, self._aliased), *self._fill(plan, flow)]:
            return plan.concluded(obstacles)
        renderings = {unique_id: sites.reading.renderings for unique_id, sites in flow.nodes.items()}
        follow_test_names(self._reader, self._load, intent, plan)
        found = prove(self._reader, self._load, intent, plan.changes(), renderings)
        # Only a trial shows whether a string that Jinja reads, as in star(except=['amount']), means this column.
        steering = [place for key in found.keys() & flow.nodes.keys() for place in steering_in(flow.nodes[key].reading)]
        if steering:
            for place in steering:
                plan.edit(place.path, place.replaced_by(self._new))
            found = prove(self._reader, self._load, intent, plan.changes(), renderings) and found
        return plan.concluded(obstacle for each in found.values() for obstacle in each)

    def _follow(self, starts: Mapping[str, set[Site]]) -> Flow:
        """An alias that is matched with the column by name, as in USING or in an `else` branch, is renamed with it."""
        flow, more = self._column.follow(starts), dict(starts)
        for unique_id, own in flow.nodes.items():
            others = (other for site in own.torn(flow.sites) for other in own.refers[site] - flow.sites)
            if aliases := {alias for other in others for alias in own.aliases_behind(other)} - flow.sites:
                more[unique_id] = more.get(unique_id, set()) | aliases
        return flow if more == starts else self._follow(more)

    def _fill(self, plan: Plan, flow: Flow) -> Iterator[Obstacle]:
        outside = ColumnUses(self._reader, self._column.name, self._new)
        holders = [self._reader.nodes[key] for key in flow.holders]
        for node in holders:
            plan.add(outside.of(node))
        for sites in flow.nodes.values():
            for site in sites.refers.keys() & flow.sites:
                if isinstance(site, Place):
                    plan.edit(site.path, self._edit(site, site in sites.quoted))
        for node in holders:
            if node.keeps_history:
                yield from self._declare(plan, node)
        plan.note_outside_readers(holders)

    def _edit(self, place: Place, is_quoted: bool) -> Edit:
        if place not in self._aliased:
            return place.replaced_by(self._rules.spelling(self._new) if is_quoted else self._new)
        end = place.end + (is_quoted and self._texts.read(place.path)[place.end : place.end + 1] in ('"', "`", "]"))
        return Edit(end, end, f" as {self._new}")

    def _declare(self, plan: Plan, node: Node) -> Iterator[Obstacle]:
        """The next run then renames the stored column, in any target. An entry that this undoes is replaced."""
        old, new, earlier = self._column.name, self._new, declared_renames(node)
        undone = [key for key, to in earlier.items() if (key.lower(), str(to).lower()) == (new.lower(), old.lower())]
        kept = {key: to for key, to in earlier.items() if key not in undone}
        if taken := {old.lower(), new.lower()} & set(map(str.lower, kept)):
            reason = f"renamed_columns has an entry for '{min(taken)}'. Build every target, and remove that first."
            yield self._texts.obstacle(node, reason, "renamed_columns")
            return
        plan.notes.append(f"The next run of '{node.name}' renames the column in its table, and keeps its values.")
        pair, whole = f"{old!r}: {new!r}", repr(kept | {old: new})
        code = self._texts.code(node) if isinstance(node, Code) else None
        if code and (written := _DECLARED.search(self._texts.read(code.path), code.start, code.end)):
            plan.edit(code.path, Edit(*written.span(1), whole))
            return
        for path, entry in self._texts.entries(node):
            for holder in (yaml_nodes.get(entry, "config"), entry):
                if mapping := yaml_nodes.get(holder, "meta", "renamed_columns"):
                    spans = [[yaml_nodes.span(each) for each in yaml_nodes.pairs(mapping)[key]] for key in undone]
                    replaced = [Edit(key[0], value[1], pair) for key, value in spans]
                    plan.edit(
                        path, *replaced or [yaml_nodes.added_key(self._texts.read(path), mapping, pair, last=True)]
                    )
                    return
        plan.configure(node, ("meta", "renamed_columns"), whole)
