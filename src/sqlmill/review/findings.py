"""Turning what a review learns, step by step, into its report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Code, Declared, Source
from sqlmill.graph.results import Result
from sqlmill.review.columns import Pair, plain
from sqlmill.review.edits import Edit, Edits
from sqlmill.review.guard import NotRun
from sqlmill.review.impact import Reach
from sqlmill.review.plan import Plan
from sqlmill.review.report import ColumnDiff, Impact, Input, NodeReview, Report, Status, Table, TestReview
from sqlmill.review.sides import DATA_TYPES, TEST_TYPES, descendants, has_rows, label
from sqlmill.run.order import topological

_SCRATCH = re.compile(r"sqlmill_review_[0-9a-f]{16}_(?:old|new)\d+")
_QUOTED_STATEMENT = 80


class Findings:
    def __init__(self, edits: Edits, edited: dict[str, Edit], reach: Reach, report: Report, examples: int) -> None:
        self._edits, self._edited, self._reach, self._report = edits, edited, reach, report
        sides = self._sides = edits.sides
        self._examples = examples
        homes = sides.new_homes.items()
        self._builders = {sides.database.key(home): key for key, home in homes if has_rows(sides.new[key])}
        self.nodes: dict[str, NodeReview] = {}
        self._children = sides.children
        for unique_id in [*topological(self._children), *(key for key in sides.old if key not in sides.new)]:
            node = sides.node(unique_id)
            if (isinstance(node, Source | Declared) or node.resource_type in DATA_TYPES) and (
                status := self._status(unique_id)
            ):
                self.nodes[unique_id] = self._describe(unique_id, status)
        was, now = ({n.name for n in side.values() if n.resource_type in TEST_TYPES} for side in (sides.old, sides.new))
        report.removed_tests = sorted(was - now)

    def _status(self, unique_id: str) -> Status | None:
        sides = self._sides
        if unique_id not in sides.old or unique_id not in sides.new:
            return "added" if unique_id in sides.new else "removed"
        if unique_id in self._edited:
            return "changed"
        is_reader = isinstance(node := sides.new[unique_id], Declared) and any(map(self._passes_on, node.parents))
        return "affected" if is_reader or unique_id in self._reach.changes else None

    def _passes_on(self, unique_id: str) -> bool:
        is_reader = unique_id in self.nodes and isinstance(self._sides.node(unique_id), Declared)
        return is_reader or unique_id in self._reach.changes

    def _describe(self, unique_id: str, status: Status) -> NodeReview:
        sides, node = self._sides, self._sides.node(unique_id)
        old, new = sides.old.get(unique_id), sides.new.get(unique_id)
        unlinked = self._reach.unlinked.get(unique_id, [])
        review = NodeReview(
            unique_id=unique_id,
            name=label(node),
            resource_type=node.resource_type,
            path=(sides.head if new else sides.base).shown_path(node),
            status=status,
            parents=[*node.parents, *unlinked, *filter(None, [sides.mirrors.get(unique_id)])],
        )
        if status == "affected":
            review.reasons = [label(sides.node(parent)) for parent in review.parents if self._passes_on(parent)]
        elif isinstance(node, Code):
            review.language = node.language
            self._add_code(review, old if isinstance(old, Code) else None, new if isinstance(new, Code) else None)
        if old and new and not isinstance(node, Declared):
            change = self._reach.changes.get(unique_id)
            review.impact = (
                Impact(change.kind, list(change.changed), list(change.added), list(change.removed))
                if change
                else Impact("unchanged")
            )
        if unlinked:
            names = ", ".join(label(sides.node(key)) for key in unlinked)
            review.not_compared = (
                f"It reads {names} by name rather than by ref(), so no build here shows it the change."
            )
        if has_rows(old) and not new and (heir := self._builders.get(sides.database.key(sides.old_homes[unique_id]))):
            review.not_compared = f"{heir} now builds its relation, and is reviewed as a new node."
        elif has_rows(old) and not has_rows(new):
            review.breaking.append(f"{_short(sides.old_homes[unique_id])} is no longer built")
        if edit := self._edited.get(unique_id):
            review.reasons = edit.reasons
            if edit.moves and has_rows(new):
                was, now = sides.old_homes[unique_id], sides.new_homes[unique_id]
                review.breaking.append(f"it moves from {_short(was)} to {_short(now)}")
            if edit.changes_hooks:
                review.not_compared = "Its hooks changed, and a review does not run hooks."
        return review

    def _add_code(self, review: NodeReview, old: Code | None, new: Code | None) -> None:
        """As written where that shows the edit, and otherwise as rendered."""
        edit = self._edited.get(review.unique_id)
        if old and new and edit and edit.may_change_data and not {"its SQL", "its code"} & {*edit.reasons}:
            was, now = self._edits.before.of(old), self._edits.after.of(new)
            before, after = (was.later_runs, now.later_runs) if edit.changes_later_runs else (was.sql, now.sql)
            if before and after and before != after:
                review.code_before, review.code_after = before, after
                return
        review.code_before, review.code_after = old.raw_code if old else None, new.raw_code if new else None

    def add_plan(self, plan: Plan, continued: Mapping[str, Relation | None]) -> None:
        sides = self._sides
        for unique_id, relation in sorted(plan.inputs.items(), key=lambda item: item[0]):
            if unique_id not in self.nodes:
                node = sides.node(unique_id)
                self._report.inputs.append(
                    Input(unique_id, label(node), node.resource_type, node.parents, not relation)
                )
        for unique_id in plan.head_builds & self.nodes.keys():
            node, notes = sides.new[unique_id], self.nodes[unique_id].notes
            if history := continued.get(unique_id):
                notes.append(f"This shows its next run, on a copy of {_short(history)}.")
            elif unique_id in continued:
                notes.append("This shows a first run and then an incremental one.")
            elif isinstance(node, Built) and node.materialized == "incremental" and unique_id in sides.old:
                notes.append(
                    "This shows a full refresh. Without one, the rows that it already holds keep their values."
                )

    def add_builds(
        self, built: Mapping[str, Result], were_built: Mapping[str, Result], held_back: Mapping[str, list[str]]
    ) -> list[str]:
        """Returns the nodes that can be compared."""
        sides, ready = self._sides, []
        inputs = {each.unique_id: each for each in self._report.inputs}
        for unique_id, result in built.items():
            if result.node.resource_type in TEST_TYPES:
                continue
            review, before = self.nodes.get(unique_id), were_built.get(unique_id)
            notes = [f"This statement of a macro was not run: {_quote(sql)}" for sql in held_back.get(unique_id, [])]
            if review is None or unique_id not in self._reach.to_compare:
                self._report.notes += [f"{label(result.node)}: {note}" for note in dict.fromkeys(notes)]
                if isinstance(result.error, NotRun):
                    self._report.notes.append(f"{label(result.node)} was not built. {result.error.message}")
                elif result.error and (failed := review or inputs.get(unique_id)):
                    failed.error = _problem(result)
                continue
            review.notes += dict.fromkeys(notes)
            if isinstance(result.error, NotRun):
                review.not_compared = result.error.message
            elif result.error:
                review.error = _problem(result)
                if before and before.error:
                    review.notes.append("It does not build on the base either.")
            elif result.status != "success":
                review.not_compared = _problem(result)
            elif before and before.status != "success":
                review.not_compared = f"It builds now, but not on the base. {_problem(before)}"
            elif has_rows(result.node):
                production = (sides.production or {}).get(unique_id)
                if production and has_rows(sides.old[unique_id]) and not sides.find(production):
                    review.not_compared = f"{_short(production)} does not exist in {self._report.against}."
                else:
                    ready.append(unique_id)
        return ready

    def add_tests(self, results: Iterable[Result], before: Mapping[str, Result]) -> None:
        for result in results:
            node, earlier = result.node, before.get(result.node.unique_id)
            test = TestReview(
                unique_id=node.unique_id,
                name=node.name,
                parents=node.parents,
                status="skipped" if isinstance(result.error, NotRun) else result.status,
                failures=result.failures,
                message=None if result.status == "pass" else _problem(result),
                status_before=earlier.status if earlier and not earlier.error else None,
            )
            if result.preview and (self._examples or node.resource_type == "unit_test"):  # whose rows are made up
                test.rows = Table(result.preview.columns, [list(map(plain, row)) for row in result.preview.rows])
            self._report.tests.append(test)
        known = {test.node.unique_id for test in self._sides.base.manifest.broken_tests}
        self._report.tests += [
            TestReview(unique_id=node.unique_id, name=node.name, parents=[], status="error", message=str(error))
            for node, error in self._sides.head.manifest.broken_tests
            if node.unique_id not in known
        ]
        order = ("error", "fail", "warn", "skipped", "pass")
        self._report.tests.sort(key=lambda test: (order.index(test.status), test.name))

    def conclude(self) -> None:
        for review in self.nodes.values():
            if review.diff and review.diff.rows_before is not None:
                self._judge_columns(review)
        # What follows a node whose change no build shows may differ, whatever the two sides say.
        unseen = [key for key, edit in self._edited.items() if edit.changes_hooks] + list(self._reach.unlinked)
        for source in unseen:
            for unique_id in descendants(self._children, [source]) & self.nodes.keys():
                review = self.nodes[unique_id]
                if review.diff and not review.not_compared:
                    review.not_compared = f"It follows {self.nodes[source].name}, whose change no build here shows."
        for review in self.nodes.values():  # parents come first
            if review.status == "affected" and review.impact is None:
                parents = [self.nodes[key] for key in review.parents if self._passes_on(key)]
                review.reads_changed_data = any(
                    each.may_differ or (each.diff is None and each.reads_changed_data is not False) for each in parents
                )
        self._report.nodes = sorted(self.nodes.values(), key=_urgency)

    def _is_same_kind(self, column: ColumnDiff) -> bool:
        """A number of another size, or text of another length, still suits whatever reads it."""
        describe = self._sides.head.engine.column.from_description
        pair = Pair(describe(column.name, column.type_before or ""), describe(column.name, column.type_after or ""))
        return pair.family != "other"

    def _judge_columns(self, review: NodeReview) -> None:
        assert review.diff and review.impact
        for column in review.diff.columns:
            if column.type_after is None:
                review.breaking.append(f"the column {column.name} is gone")
            elif column.is_retyped and not self._is_same_kind(column):
                review.breaking.append(f"{column.name} changes from {column.type_before} to {column.type_after}")
        impact = review.impact
        reached = {name.lower() for name in (*impact.changed, *impact.added, *impact.removed)}
        beyond = [
            column.name for column in review.diff.columns if column.changed and column.name.lower() not in reached
        ]
        if beyond and impact.kind in ("unchanged", "additive", "columns"):
            cause = f"{self._report.against} may be stale" if self._report.against else "it may differ on every build"
            review.notes.append(f"The change does not reach {', '.join(beyond)}: {cause}.")


def _urgency(review: NodeReview) -> tuple[bool, ...]:
    differs = bool(review.diff and review.diff.differs and review.status != "added")
    may_differ = review.may_differ or review.reads_changed_data
    return not review.error, not review.breaking, not differs, not may_differ, review.status == "affected"


def _short(relation: Relation) -> str:
    return f"{relation.schema}.{relation.identifier}"


def _problem(result: Result) -> str:
    if result.blocked_by:
        return f"It needs {label(result.blocked_by)}, which was not built."
    return _SCRATCH.sub("scratch", str(result.error or result.message))


def _quote(sql: str) -> str:
    text = _SCRATCH.sub("scratch", " ".join(sql.split()))
    return text if len(text) <= _QUOTED_STATEMENT else f"{text[:_QUOTED_STATEMENT]}…"
