"""Parsing the project with a rename's edits as unsaved text, and comparing it with the project as it is."""

from __future__ import annotations

import dataclasses
import os
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sqlmill.errors import SqlmillError, UsageError
from sqlmill.file_changes import Edit, FileChanges, with_edits
from sqlmill.files import FileSource, yaml_line
from sqlmill.graph.manifest import REFERABLE
from sqlmill.graph.nodes import Built, Code, GenericTest, Model, Node, Snapshot
from sqlmill.graph.selection import SELECTORS_FILE, Selection, select_nodes
from sqlmill.graph.state import PreviousState
from sqlmill.parse.discovery import Files
from sqlmill.refactor.facts import Facts, successors
from sqlmill.refactor.names import columns_in_expression
from sqlmill.refactor.reader import Reader, Rendering, Tables, render
from sqlmill.refactor.renamed import Intent, RenamedDatabase
from sqlmill.refactor.sql_proof import Difference, SqlProof, without_moments
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Obstacle, Place
from sqlmill.run.source_lines import source_line
from sqlmill.sql.analysis.project import name_keys
from sqlmill.sql.analysis.shapes import Field
from sqlmill.sql.analysis.values import ColumnRef
from sqlmill.wording import listed
from sqlmill.workspace.workspace import Workspace

Load = Callable[[FileSource], AbstractContextManager[Workspace]]  # parses the project from other files
Found = dict[str, list[Obstacle]]  # by the unique_id of the node that they are about, if there is one


def prove(
    reader: Reader, load: Load, intent: Intent, changes: FileChanges, renderings: Mapping[str, Sequence[Rendering]]
) -> Found:
    """What stands against the changes. `renderings` has the present SQL of the nodes that they concern."""
    if foreign := [file for file in changes.files if not reader.texts.is_own(file.path)]:
        places = (Place(file.path, *(file.edits[0][:2] if file.edits else (0, 0))) for file in foreign)
        return {
            "": [reader.texts.obstacle(place, "This would have to change, and is a package's.") for place in places]
        }
    try:
        with load(changes.over(reader.workspace.project.files)) as after:
            return _Proof(reader, after, intent, changes).obstacles(renderings)
    except SqlmillError as error:
        return {"": [Obstacle(error.path or "dbt_project.yml", error.line or 1, f"After the rename: {error.message}")]}


class _Proof:
    def __init__(self, reader: Reader, after: Workspace, intent: Intent, changes: FileChanges) -> None:
        self._reader, self._before, self._after, self._intent = reader, reader.workspace, after, intent
        self._root = changes.root
        self._moved = {file.path: file.moved_to for file in changes.files if file.moved_to}
        self._successors = successors(self._before, after, intent, self._moved)

    def obstacles(self, renderings: Mapping[str, Sequence[Rendering]]) -> Found:
        for stage in (self._of_parsing, self._of_facts, self._of_selectors, self._of_new_tables):
            if found := list(stage()):
                return {"": found}
        database = RenamedDatabase(self._reader, self._intent, self._after, self._successors)
        by_node = {}
        for unique_id, node in self._reader.nodes.items():
            if isinstance(node, Code) and (unique_id in renderings or self._is_edited(node)):
                known = renderings.get(unique_id)
                each = self._reader.read(node, self._intent.old, []).renderings if known is None else known
                by_node[unique_id] = [found for one in each for found in self._of_sql(node, one, database)]
        return {unique_id: found for unique_id, found in by_node.items() if found}

    def _of_parsing(self) -> Iterator[Obstacle]:
        earlier = {new: old for old, new in self._moved.items()}
        known = Counter((each.name, each.path) for each in self._before.diagnostics)
        for each in self._after.diagnostics:
            key = each.name, earlier.get(each.path or "", each.path)
            known[key] -= 1
            if (known[key] < 0 and each.severity != "info") or each.severity == "error":
                told = each.explained(self._after.manifest)
                when = "After the rename" if known[key] < 0 else "This must be mended first"
                yield Obstacle(key[1] or "dbt_project.yml", told.line or 1, f"{when}: {told.message}")

    def _of_facts(self) -> Iterator[Obstacle]:
        ids = {unique_id: node.unique_id for unique_id, node in self._successors.items()}
        expected = Facts(self._before, self._with_new_name, lambda key: ids.get(key, key))
        found = Facts(self._after, lambda _, text: text.lower(), lambda key: key)
        for unique_id, node in self._reader.nodes.items():
            if unique_id not in ids:
                yield self._reader.texts.obstacle(node, f"'{node.name}' would no longer be in the project.")
                continue
            was, now = expected.of(node), found.of(self._successors[unique_id])
            for label in (was | now).keys() - ({"table"} if unique_id in self._intent.moving else set()):
                if not self._is_same(label, was.get(label), now.get(label)):
                    values = [reprlib.repr(facts.get(label)) for facts in (now, was)]
                    reason = f"The {label} of '{node.name}' would be {', where it should be '.join(values)}."
                    yield self._reader.texts.obstacle(node, reason, self._intent.old)

    def _is_same(self, label: str, was: object, now: object) -> bool:
        if was == now or not label.startswith(("config", "description", "fixtures")):
            return was == now
        texts = [without_moments(repr(value)) for value in (was, now)]
        if self._intent.models:  # a hook may hold a ref
            texts = [text.replace(self._intent.new, "\0").replace(self._intent.old, "\0") for text in texts]
        return texts[0] == texts[1]

    def _with_new_name(self, unique_id: str, text: str) -> str:
        old, new = self._intent.old, self._intent.new
        matches = list(word_pattern(old).finditer(text)) if unique_id in self._intent.holders else []
        # Where that is not clear, any match counts, so a text that was left as it is does not pass.
        are_columns = columns_in_expression(text, old, self._reader.rules) if matches else []
        chosen = zip(matches, [True] * len(matches) if are_columns is None else are_columns, strict=True)
        return with_edits(text, [Edit(*match.span(), new) for match, is_column in chosen if is_column]).lower()

    def _of_selectors(self) -> Iterator[Obstacle]:
        def no_state() -> PreviousState:
            raise UsageError("A selector that compares with an earlier run is left out.")

        def selected(workspace: Workspace, folder: Path, name: str) -> set[str]:
            kinds = (*REFERABLE, "test", "unit_test")  # a semantic model often shares its model's name, and keeps it
            try:
                return select_nodes(workspace.manifest, Selection(selector=name, project_dir=folder), kinds, no_state)
            except UsageError:
                return set()

        with self._folder_after() as folder:
            for number, name in enumerate(self._before.manifest.selectors):
                expected = {self._successors[key].unique_id for key in selected(self._before, self._root, name)}
                if odd := expected ^ selected(self._after, folder, name):
                    line = yaml_line(self._reader.texts.read(SELECTORS_FILE), ["selectors", number])
                    names = listed(sorted(self._after.manifest.nodes[key].name for key in odd))
                    yield Obstacle(SELECTORS_FILE, line, f"The selector '{name}' would gain or lose {names}.")

    @contextmanager
    def _folder_after(self) -> Iterator[Path]:
        """A wildcard in a path is matched on disk, so the moved project is laid out there, as empty files."""
        if not (self._moved and re.search(r"[*?]|\w\[", str(self._before.manifest.selectors))):
            yield self._root
            return
        with TemporaryDirectory() as folder:
            for file in Files(self._after.project, True).all_read():
                if (path := Path(os.path.normpath(Path(folder, file.original_path)))).is_relative_to(folder):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch()
            yield Path(folder)

    def _of_new_tables(self) -> Iterator[Obstacle]:
        """The next build would replace what has the new name."""
        reader = self._reader
        for key in sorted(self._intent.moving) if reader.analysing.found.connected else ():
            node = self._successors[key]
            assert isinstance(node, Built)
            if node.relation_name and reader.context.database.find(self._after.relation_of(node)):
                reason = f"The database has {node.relation_name} already. Drop or prune it, or choose another name."
                yield reader.texts.obstacle(reader.nodes[key], reason)

    def _is_edited(self, node: Code) -> bool:
        """A YAML anchor may carry an edit to a node that the rename does not concern."""

        def text(each: Node) -> object:
            given = each.test_metadata["kwargs"] if isinstance(each, GenericTest) else None
            return getattr(each, "raw_code", None), given, each.config.get("where")

        return text(node) != text(self._successors[node.unique_id])

    def _of_sql(self, node: Code, rendering: Rendering, database: RenamedDatabase) -> Iterator[Obstacle]:
        reader, intent, successor = self._reader, self._intent, self._successors[node.unique_id]
        assert isinstance(successor, Code)
        context = dataclasses.replace(reader.analysing.context, workspace=self._after, database=database, graph={})
        try:
            sql = render(context, database, successor, rendering.variant, node)
        except SqlmillError as error:
            yield reader.texts.obstacle(node, f"After the rename: {error.message}", intent.old)
            return
        is_test = not isinstance(node, Model | Snapshot)
        words = (intent.old.lower(), intent.new.lower())
        if is_test and sql == rendering.sql and not any(word in sql.lower() for word in words):
            return
        tables = reader.tables_of(node)
        before, after = reader.names(rendering.sql, tables), reader.names(sql, self._tables_after(tables))
        relations = [(self._table(reader.nodes[key]), self._table(self._successors[key])) for key in intent.models]
        for difference in SqlProof(intent, before, after, relations).differences(node.unique_id, is_test):
            yield self._placed(node, rendering, difference)

    def _table(self, node: Node) -> str:
        assert isinstance(node, Built)
        return self._before.cte_name(node) if node.is_ephemeral else node.alias

    def _tables_after(self, tables: Tables) -> Tables:
        """Each node's own proof shows that these are its columns."""
        intent, rules, after = self._intent, self._reader.rules, {}

        def renamed(unique_id: str, field: Field) -> Field:
            if unique_id not in intent.holders or field.key != rules.key(intent.old):
                return field
            own = frozenset({ColumnRef(unique_id, intent.new)})
            return replace(field, name=intent.new, key=rules.key(intent.new), feeds=own, origins=own)

        for unique_id, (name, shape) in tables.items():
            if unique_id in intent.models and isinstance(successor := self._successors[unique_id], Built):
                name = name_keys(successor.relation_name or self._table(successor), rules)
            after[unique_id] = name, replace(shape, fields=[renamed(unique_id, field) for field in shape.fields])
        return after

    def _placed(self, node: Code, rendering: Rendering, difference: Difference) -> Obstacle:
        texts, old, offset = self._reader.texts, self._intent.old, difference.offset
        if offset is None:
            return texts.obstacle(node, difference.reason, old)
        if word := word_pattern(old).match(rendering.sql, offset + (rendering.sql[offset] in '"`[')):
            if place := rendering.located.ends.get(word.end()):
                return texts.obstacle(place, difference.reason)
            for key, text in self._before.manifest.macros_reached(node.depends_on.macros).items():
                if self._intent.holders and (written := word_pattern(old).search(text := text.strip())):
                    macro = self._before.macros.by_id[key]
                    line = macro.block.line + text.count("\n", 0, written.start())
                    reason = f"This macro names '{old}' for '{node.name}'. {difference.reason}"
                    return Obstacle(macro.shown_path, line, reason)
        first = texts.obstacle(node, difference.reason)
        if texts.code(node) is None:
            return first
        line = source_line(node.raw_code, rendering.sql, rendering.sql.count("\n", 0, offset) + 1)
        return replace(first, line=first.line + line - 1)
