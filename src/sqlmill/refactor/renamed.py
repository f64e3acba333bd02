"""What a rename is meant to change, and the database as it will be once the renamed nodes are built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from msgspec import Struct

from sqlmill.check.dry_run import DryRunDatabase
from sqlmill.engines.column import Column
from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Node
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.texts import word_pattern
from sqlmill.sql.unrendered import ALL_COLUMNS
from sqlmill.workspace.workspace import Workspace


class Intent(Struct, frozen=True):
    """A column's names are spelt as the database stores them."""

    old: str
    new: str
    holders: frozenset[str] = frozenset()  # the nodes whose column gets the new name
    models: frozenset[str] = frozenset()  # the nodes that get it themselves
    moving: frozenset[str] = frozenset()  # those of them whose relations get it too


class RenamedDatabase(DryRunDatabase):
    """Macros ask by the new names, and the answers come from the tables as they are.

    A node's own table has its old columns until the node is compiled, since a declared rename comes after that.
    """

    def __init__(self, reader: Reader, intent: Intent, after: Workspace, successors: Mapping[str, Node]) -> None:
        found, before = reader.analysing.found, reader.workspace
        super().__init__(reader.context, found.inputs, reader.analysing.analyzer, found.stored, found.connected)
        self._intent, self._key = intent, reader.rules.key
        tables = {
            key: (before.relation_of(node), after.relation_of(successor))
            for key in intent.holders | intent.models
            if isinstance(node := reader.nodes[key], Built) and isinstance(successor := successors[key], Built)
        }
        self._moved = [tables[key] for key in intent.models]
        self._holders = [tables[key][0] for key in intent.holders]

    def _as_it_is(self, relation: Relation) -> Relation:
        return next((old for old, new in self._moved if self.key(new) == self.key(relation)), relation)

    def find(self, relation: Relation) -> Relation | None:
        if any(self.key(old) == self.key(relation) != self.key(new) for old, new in self._moved):
            return None
        found = super().find(present := self._as_it_is(relation))
        return relation.replace(type=found.type) if found and present is not relation else found

    def columns(self, relation: Relation) -> list[Column]:
        columns = super().columns(self._as_it_is(relation))
        if self._is_this(relation) or self.key(relation) not in map(self.key, self._holders):
            return columns
        columns = list(map(copy, columns))
        for column in columns:
            if self._key(column.name) == self._key(self._intent.old):
                column.column = self._intent.new
        return columns

    def read(self, sql: str, ask: Callable[[Connection], Any], gives_rows: bool) -> Any:
        present, old, new = sql, self._intent.old, self._intent.new
        for was, now in self._moved:
            present = present.replace(str(now), str(was))
        if tables := [table for table in self._holders if word_pattern(str(table.identifier)).search(sql)]:
            if word_pattern(new).search(sql) and any(map(self._is_this, tables)):
                self.give_up(f"queries its own table for '{new}', before a run has renamed the column")
            if word_pattern(old).search(sql) or ALL_COLUMNS.search(sql):
                self.give_up(f"sends a query that may read '{old}'")
            present = word_pattern(new).sub(lambda _: old, sql)
        if present == sql:
            return super().read(sql, ask, gives_rows)
        if not gives_rows:
            self.give_up("asks for the columns of a query on what is renamed")
        return super().read(present, lambda real: real.execute(present), gives_rows)
