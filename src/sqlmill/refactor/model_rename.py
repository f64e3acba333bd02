"""Renaming a model, a seed or a snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from sqlglot import exp

from sqlmill.errors import UsageError
from sqlmill.file_changes import Edit
from sqlmill.graph.manifest import REFERABLE
from sqlmill.graph.nodes import Built, Code, GenericTest, Node
from sqlmill.parse.discovery import Files
from sqlmill.project.project import PROJECT_FILE
from sqlmill.refactor import yaml_nodes
from sqlmill.refactor.calls import calls_in
from sqlmill.refactor.generated_names import follow_test_names
from sqlmill.refactor.model_uses import ModelUses, is_same
from sqlmill.refactor.plan import Plan
from sqlmill.refactor.proof import Load, prove
from sqlmill.refactor.reader import Reader, Reading, Rendering
from sqlmill.refactor.renamed import Intent
from sqlmill.refactor.tables import ReadersByName, may_keep_rows
from sqlmill.refactor.templates import code_tags, strings_in
from sqlmill.refactor.values import Obstacle, Place, Rename, Use
from sqlmill.wording import listed


class ModelRename:
    def __init__(self, reader: Reader, load: Load, node: Node, new: str) -> None:
        self._reader, self._load, self._node, self._new = reader, load, node, new
        self._texts, self._manifest, self._plan = reader.texts, reader.context.manifest, Plan(reader)
        if node.resource_type not in REFERABLE or node.package_name != self._manifest.project_name:
            raise UsageError(f"Only this project's models, seeds and snapshots can be renamed, not '{node.name}'.")
        if not re.fullmatch(r"\w+", new):
            raise UsageError(f"'{new}' cannot be a {node.resource_type}'s name. Use letters, digits and underscores.")
        if new.lower() in map(str.lower, self._manifest.names("ref")):
            raise UsageError(f"The project has something named '{new}' already.")
        same = self._manifest.by_name["ref", node.name]
        self._versions = [each for each in same if isinstance(each, Built) and is_same(each, node)]
        self._enabled = [each for each in self._versions if self._manifest.nodes.get(each.unique_id) is each]
        # A table that holds history keeps its name, so that no target has to move it.
        unnamed = [each for each in self._enabled if not each.config.get("alias")]
        self._staying = [each for each in unnamed if may_keep_rows(reader, each)]
        self._moving = [each for each in unnamed if each not in self._staying]

    def run(self) -> Rename:
        plan, obstacles = self._plan, list(self._of_other_readers())
        self._rename_nodes()
        obstacles += self._of_links()
        renderings = {}
        for node in self._concerned():
            reading = self._reader.read(node, self._node.name, self._after_refs(node))
            obstacles += self._rename_in(node, reading)
            renderings[node.unique_id] = reading.renderings
        if not obstacles:
            models, moving = (frozenset(each.unique_id for each in nodes) for nodes in (self._enabled, self._moving))
            intent = Intent(self._node.name, self._new, models=models, moving=moving)
            follow_test_names(self._reader, self._load, intent, plan)
            found = prove(self._reader, self._load, intent, plan.changes(), renderings)
            obstacles += (obstacle for each in found.values() for obstacle in each)
        return plan.concluded(obstacles)

    def _rename_nodes(self) -> None:
        plan, project, old = self._plan, self._reader.workspace.project, self._node.name
        files = [file.shown for file in Files(project, True).all_read() if not file.path.endswith((".csv", ".md"))]
        files += [name for name in (PROJECT_FILE, "vars.yml") if project.files.is_file(project.root / name)]
        places = list(ModelUses(self._reader, self._node).in_calls(files))
        for node in self._versions:
            uses = ModelUses(self._reader, node)
            places += [*uses.in_settings(), *([uses.definition()] if node.resource_type == "snapshot" else [])]
            entries = list(self._texts.entries(node))
            own = [] if node.resource_type == "snapshot" else [self._reader.workspace.shown_path(node)]
            if any(yaml_nodes.get(entry, "defined_in") for _, entry in entries[1:]):
                own = []
            for path in map(PurePosixPath, [*own, *(path for path, _ in entries)]):
                target = str(path.with_name(self._new + path.name.removeprefix(old)))
                is_named_after = re.match(rf"{re.escape(old)}(_v\w+)?\.", path.name)
                if is_named_after and (str(path) in own or not project.files.is_file(project.root / target)):
                    plan.moves[str(path)] = target
        plan.add(Use.of(place, self._new) for place in places)
        for node in self._staying:
            plan.configure(node, ("alias",), repr(node.alias))
            plan.notes.append(f"The table keeps the name '{node.alias}' through an alias, so that its history stays.")
        if stored := [each for each in self._moving if each.relation_name]:
            tables, them = listed([f"'{each.alias}'" for each in stored]), "them" if stored[1:] else "it"
            plan.notes.append(f"The next build leaves {tables} in the database. `sqlmill prune` removes {them}.")
            plan.note_outside_readers(list(stored))

    def _of_links(self) -> Iterator[Obstacle]:
        project = self._reader.workspace.project
        moved = {(project.root / path).resolve(): path for path in self._plan.moves}
        for file in Files(project, True).all_read():
            is_staying_link = (path := project.root / file.shown).is_symlink() and file.shown not in self._plan.moves
            if is_staying_link and (target := moved.get(path.resolve())):
                yield Obstacle(file.shown, 1, f"This is a link to {target}, which would move.")

    def _concerned(self) -> Iterator[Code]:
        """Itself, its children, and what may find it by its name in `graph`."""
        own = {each.unique_id for each in self._enabled}
        for node in self._reader.nodes.values():
            if isinstance(node, Code) and node.language == "sql":
                is_near = node.unique_id in own or own.intersection(node.parents)
                if is_near or (not isinstance(node, GenericTest) and "graph." in self._manifest.text_of(node)):
                    yield node

    def _refs(self, node: Code) -> list[tuple[int, int]]:
        calls = calls_in(self._manifest, node.raw_code, node.package_name) if self._node.name in node.raw_code else ()
        return [call.whole for call in calls if is_same(call.node, self._node)]

    def _after_refs(self, node: Code) -> list[Place]:
        """The end of each `{{ }}` that holds a ref to it, where an alias would go."""
        code, refs = self._texts.code(node), self._refs(node)
        tags = (tag for tag in code_tags(node.raw_code) if not tag["tag"])
        ends = (tag.end() for tag in tags if any(tag.start() < start < tag.end() for start, _ in refs))
        return [Place(code.path, code.start + end, code.start + end) for end in ends] if code else []

    def _rename_in(self, node: Code, reading: Reading) -> Iterator[Obstacle]:
        code, old = self._texts.code(node), self._node.name
        if code and node not in self._versions and not self._refs(node):  # as in a loop over a list of names
            for each in strings_in(node.raw_code):
                if node.raw_code[each.start : each.end] == old and not {"config", "source", "ref"} & set(each.calls):
                    self._plan.edit(code.path, Edit(code.start + each.start, code.start + each.end, self._new))
        if reading.failure and code and not self._has_only_plain_refs(node):
            yield self._texts.obstacle(node, f"It is not known what this does with '{old}'. {reading.failure}", old)
        elif reading.failure or reading.unreached:
            yield from self._of_unrendered(node)
        for rendering in reading.renderings:
            for end, alias in self._needing_alias(rendering):
                if place := rendering.located.ends.get(end):
                    self._plan.edit(place.path, Edit(place.end, place.end, f" as {alias}"))

    def _has_only_plain_refs(self, node: Code) -> bool:
        """A macro that is given the relation may turn its name into a value."""
        source, refs = node.raw_code, self._refs(node)
        if not refs:
            return not any(each.unique_id in node.parents for each in self._moving)
        around = ((source[:start].rstrip("- \n"), source[end:].lstrip("- \n")) for start, end in refs)
        return all(before.endswith("{{") and after.startswith("}}") for before, after in around)

    def _needing_alias(self, rendering: Rendering) -> Iterator[tuple[int, str]]:
        """The end of each use of a table without an alias, in a select that calls it by its old name or has its new."""
        tables = {each.alias.lower() for each in self._moving}
        tree = self._reader.names(rendering.sql, {}).tree if rendering.located.ends else None
        for table in tree.find_all(exp.Table) if tree else ():
            if table.name.lower() in tables and table.db and not table.alias and (select := table.parent_select):
                names = {table.name.lower(), table.name.lower().replace(self._node.name.lower(), self._new.lower())}
                inside = select.walk(prune=lambda each: isinstance(each, exp.With))
                calling = (each for each in inside if each is not table and isinstance(each, exp.Column | exp.Table))
                if any(_table_word(each).lower() in names for each in calling):
                    yield table.this.meta["end"] + 1, table.name

    def _of_other_readers(self) -> Iterator[Obstacle]:
        readers = ReadersByName(self._reader, self._moving)
        for at, table in (*readers.enabled(), *readers.inactive()):
            reason = f"It names the table '{table.name}' without a ref, and would go on using the old one."
            yield self._texts.obstacle(at, reason, table.name)
        for table in readers.in_own_hooks():
            reason = f"A hook names '{table.alias}', itself or in a macro or a var. Use `this` there."
            yield self._texts.obstacle(table, reason, table.alias)
        disabled = self._manifest.disabled_nodes()
        own = {each.unique_id for each in self._enabled}
        for node in (*disabled, *(each for each in self._reader.nodes.values() if not own.intersection(each.parents))):
            if isinstance(node, Code) and self._refs(node):
                yield from self._of_unrendered(node)

    def _of_unrendered(self, node: Code) -> Iterator[Obstacle]:
        """Where there is no SQL to compare, a ref is still sure, unless the text calls the table by its own name."""
        text = re.sub(r"\{#.*?#\}|--[^\n]*", "", node.raw_code, flags=re.S)
        for table in self._moving:
            name = re.escape(table.alias)
            is_defined = re.search(rf"\b{name}\s+as\s*\(|(?:\bas|\}}\}})\s+{name}\b", text, re.IGNORECASE)
            if node.language == "sql" and not is_defined and re.search(rf"""\b{name}["`]?\.""", text, re.IGNORECASE):
                reason = f"This calls the table '{table.alias}', in SQL that cannot be compiled now. Give it an alias."
                yield self._texts.obstacle(node, reason, table.alias)


def _table_word(node: exp.Column | exp.Table) -> str:
    """The word by which a column or a table names a table."""
    if isinstance(node, exp.Table):
        return node.alias_or_name
    return "" if node.db else node.table or node.name
