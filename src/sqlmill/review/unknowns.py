"""When two sides that agree show nothing, because what changed was never put to use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlmill.context.run_context import RunContext
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Built, Code, Node, Source, search_name
from sqlmill.review.edits import Edit, Edits
from sqlmill.review.impact import Reach
from sqlmill.review.runs import Run
from sqlmill.review.sides import has_rows

# With any of these, it matters where in the query a filter stands.
_ACROSS_ROWS = re.compile(r"\b(over|group|distinct|limit|fetch|qualify|join|union|except|intersect)\b", re.I)


class Unknowns:
    def __init__(self, edits: Edits, edited: dict[str, Edit], reach: Reach) -> None:
        self._edits, self._edited, self._reach, self._sides = edits, edited, reach, edits.sides
        self._unmet: dict[str, str] = {}
        self._grew: dict[str, set[str]] = {}  # the kinds of run in which each node found new rows

    def observe(self, head: RunContext, run: Run, node: Built, rows: int) -> None:
        """Look at a node whose two sides agree, while the run's tables are there."""
        unique_id = node.unique_id
        if run.kind == "first" and self._has_new_logic(node) and (reason := self._met_no_rows(head, node, rows)):
            self._unmet[unique_id] = f"Its changed logic met no rows: {reason}."
        if unique_id in self._edited and (start := run.starts.get(unique_id)):
            before = self._sides.database.connection().query(f"select count(*) from {start}")[0][0]
            if rows > before:
                self._grew.setdefault(unique_id, set()).add("second" if run.kind == "second" else "next")

    def about(self, unique_id: str) -> str | None:
        """Why the node's data may change although no run showed it."""
        if unique_id in self._unmet or (edit := self._edited.get(unique_id)) is None:
            return self._unmet.get(unique_id)
        if edit.files:
            return f"It may read {', '.join(edit.files)}, which changed, in a way that no build here shows."
        if edit.depends_on_target:
            return "What changed depends on the target or the environment, so another may get other data."
        if edit.for_later_rows:
            return f"No row here shows what the change of {', '.join(edit.for_later_rows)} does to later runs."
        if edit.may_change_data and not self._later_runs_are_shown(unique_id):
            return "Its changed logic met no rows: its next run finds no new ones."
        return None

    def _has_new_logic(self, node: Node) -> bool:
        """Its own, or that of the ephemeral models and functions that it uses."""
        unique_id = node.unique_id
        is_new = unique_id in self._edited and self._edited[unique_id].may_change_data
        if isinstance(node, Code) and is_new and unique_id in self._reach.changes:
            return True
        return any(self._has_new_logic(each) for each in self._parents(node) if not has_rows(each))

    def _parents(self, node: Node) -> list[Built | Source]:
        return [each for key in node.parents if isinstance(each := self._sides.new[key], Built | Source)]

    def _tables_read(self, node: Node) -> Iterator[Built | Source]:
        for parent in self._parents(node):
            if isinstance(parent, Source) or has_rows(parent):
                yield parent
            else:
                yield from self._tables_read(parent)

    def _met_no_rows(self, head: RunContext, node: Built, rows: int) -> str | None:
        for parent in self._tables_read(node):
            if self._is_empty(head.relation_of(parent)):
                return f"{search_name(parent)} is empty"
        if not rows:
            return "it gives none on either side"
        change, table = self._reach.changes.get(node.unique_id), head.relation_of(node)
        columns = self._sides.database.connection().catalog.columns(table)
        changed = [each for each in columns if change and each.name in change.changed] or columns
        if self._is_empty(table, " or ".join(f"{column.quoted} is not null" for column in changed)):
            return "it gives only nulls"
        return None

    def _is_empty(self, table: Relation, condition: str = "true") -> bool:
        try:
            return not self._sides.database.connection().has_rows(f"select 1 from {table} where {condition}")
        except DatabaseError:  # a parent that the SQL names and does not read
            if self._sides.database.cancelled:
                raise
            return False

    def _later_runs_are_shown(self, unique_id: str) -> bool:
        old, new, edits = self._sides.old[unique_id], self._sides.new[unique_id], self._edits
        if not (isinstance(old, Code) and isinstance(new, Code) and new.materialized == "incremental"):
            return True
        grew = self._grew.get(unique_id, set())
        if "next" in grew:
            return True
        if new.language != "sql":
            return "is_incremental" not in old.raw_code + new.raw_code
        if edits.changes_branch(old, new):
            return False
        texts = (edits.before.of(old).sql, edits.after.of(new).sql)
        return bool(grew) or not edits.after.branch(new) or not any(_ACROSS_ROWS.search(sql or "") for sql in texts)
