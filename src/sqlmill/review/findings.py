"""Turning what a review learns, step by step, into its report."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec import Struct

from sqlmill.graph.nodes import Code, Declared, Metric, Node, SavedQuery, Source, search_name
from sqlmill.graph.results import Result
from sqlmill.review import diff_wording
from sqlmill.review.columns import Pair
from sqlmill.review.edits import Edit, Edits
from sqlmill.review.guard import NotRun, StatementLog
from sqlmill.review.impact import Reach
from sqlmill.review.metrics import MetricChanges
from sqlmill.review.plan import Plan
from sqlmill.review.redaction import fetches_rows, problem, quoted
from sqlmill.review.report import ColumnDiff, Diff, Impact, Input, NodeReview, Report, Status
from sqlmill.review.runs import RUN_NAMES, Kind, Run, Runs
from sqlmill.review.sides import DATA_TYPES, TEST_TYPES, descendants, has_rows, keeps_rows, short
from sqlmill.review.unknowns import Unknowns
from sqlmill.run.order import topological


class Comparison(Struct):
    """How one run ended for one node."""

    run: Run
    diff: Diff | None = None
    error: str | None = None
    not_compared: str | None = None


class Findings:
    def __init__(
        self, edits: Edits, edited: dict[str, Edit], reach: Reach, metrics: MetricChanges, report: Report, examples: int
    ) -> None:
        self._edits, self._edited, self._reach, self._report = edits, edited, reach, report
        sides = self._sides = edits.sides
        self._metrics, self._examples = metrics, examples
        self.nodes: dict[str, NodeReview] = {}
        self._children = sides.children
        self._comparisons: dict[str, dict[Kind, Comparison]] = {}
        self._unseen: dict[str, str] = {}  # nodes that a build here does not give their real rows, and why
        for unique_id in [*topological(self._children), *(key for key in sides.old if key not in sides.new)]:
            node = sides.node(unique_id)
            is_listed = isinstance(node, Source | Declared) or node.resource_type in DATA_TYPES
            if is_listed and (status := self._status(unique_id)):
                self.nodes[unique_id] = self._describe(unique_id, status)
        was, now = ({n.name for n in side.values() if n.resource_type in TEST_TYPES} for side in (sides.old, sides.new))
        report.removed_tests = sorted(was - now)

    def _status(self, unique_id: str) -> Status | None:
        sides = self._sides
        if unique_id not in sides.old or unique_id not in sides.new:
            return "added" if unique_id in sides.new else "removed"
        if unique_id in self._edited:
            return "changed"
        if isinstance(node := sides.new[unique_id], Metric | SavedQuery):
            return "affected" if unique_id in self._metrics.reached else None
        is_reader = isinstance(node, Declared) and any(map(self._passes_on, node.parents))
        return "affected" if is_reader or unique_id in self._reach.changes else None

    def _passes_on(self, unique_id: str) -> bool:
        is_reader = unique_id in self.nodes and isinstance(self._sides.node(unique_id), Declared)
        return is_reader or unique_id in self._reach.changes or unique_id in self._metrics.redefined

    def _describe(self, unique_id: str, status: Status) -> NodeReview:
        sides, node = self._sides, self._sides.node(unique_id)
        old, new = sides.old.get(unique_id), sides.new.get(unique_id)
        unlinked = self._reach.unlinked.get(unique_id, [])
        review = NodeReview(
            unique_id=unique_id,
            name=search_name(node),
            resource_type=node.resource_type,
            path=(sides.head if new else sides.base).shown_path(node),
            status=status,
            parents=[*node.parents, *unlinked, *filter(None, [sides.built_sources.get(unique_id)])],
        )
        review.parents += self._metrics.reached.get(unique_id, [])
        if status == "affected":
            review.reasons = [search_name(sides.node(parent)) for parent in review.parents if self._passes_on(parent)]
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
            names = ", ".join(search_name(sides.node(key)) for key in unlinked)
            review.not_compared = (
                f"It reads {names} by name rather than by ref(), so no build here shows it the change."
            )
        usual = sides.old_relations[unique_id] if has_rows(old) else None
        if usual and not new and (heir := sides.head.builders.get(sides.database.key(usual))) and has_rows(heir):
            review.not_compared = f"{heir.unique_id} now builds its relation, and is reviewed as a new node."
        elif usual and not has_rows(new):
            review.breaking.append(f"{short(usual)} is no longer built")
        if isinstance(old, Metric) and not old.is_hidden and (not isinstance(new, Metric) or new.is_hidden):
            review.breaking.append("it can no longer be queried")
        if edit := self._edited.get(unique_id):
            review.reasons = edit.reasons
            if edit.moves and has_rows(new):
                was, now = sides.old_relations[unique_id], sides.new_relations[unique_id]
                review.breaking.append(f"it moves from {short(was)} to {short(now)}")
            if edit.changes_hooks:
                review.not_compared = "Its hooks changed, and a review runs only a part of them."
        return review

    def _add_code(self, review: NodeReview, old: Code | None, new: Code | None) -> None:
        """As written where that shows the edit, and otherwise as rendered."""
        edit = self._edited.get(review.unique_id)
        if old and new and edit and edit.may_change_data and not {"its SQL", "its code"} & {*edit.reasons}:
            was, now = self._edits.before.of(old), self._edits.after.of(new)
            before, after = (was.later_runs, now.later_runs) if edit.changes_later_runs else (was.sql, now.sql)
            may_show = self._examples or not fetches_rows(self._edits.after, new)
            if before and after and before != after and may_show:
                review.code_before, review.code_after = before, after
                return
        review.code_before, review.code_after = old.raw_code if old else None, new.raw_code if new else None

    def add_plan(self, plan: Plan) -> None:
        sides = self._sides
        for unique_id, relation in sorted(plan.inputs.items()):
            if unique_id not in self.nodes or (relation and has_rows(sides.node(unique_id))):
                node = sides.node(unique_id)
                trusted = short(relation) if relation and has_rows(node) else None
                self._report.inputs.append(
                    Input(unique_id, search_name(node), node.resource_type, node.parents, not relation, trusted=trusted)
                )
        inlined = [key for key in (*plan.inputs, *plan.compared) if key in sides.new and not has_rows(sides.new[key])]
        for unique_id, read in self._reach.read_by_name([*plan.head_builds, *inlined], sides.old).items():
            names = ", ".join(search_name(sides.node(key)) for key in read)
            self._unseen[unique_id] = f"reads {names} by name, as it is stored, and that may be stale"

    def add_builds(
        self, run: Run, built: Mapping[str, Result], were_built: Mapping[str, Result], logs: Mapping[str, StatementLog]
    ) -> dict[str, Comparison]:
        """Returns the nodes that can be compared."""
        sides, ready = self._sides, {}
        inputs = {each.unique_id: each for each in self._report.inputs}
        for unique_id, result in built.items():
            if result.node.resource_type in TEST_TYPES:
                continue
            review, before = self.nodes.get(unique_id), were_built.get(unique_id)
            notes = self._note_what_is_not_run(result.node, logs[unique_id]) if unique_id in logs else []
            if review is None or unique_id not in self._reach.to_compare:
                self._report.notes += [f"{search_name(result.node)}: {note}" for note in notes]
                if result.error and (isinstance(result.error, NotRun) or run.kind != "first"):
                    self._report.notes.append(f"{search_name(result.node)} was not built. {problem(result)}")
                elif result.error and (failed := review or inputs.get(unique_id)):
                    failed.error = problem(result)
                continue
            review.notes += notes
            comparison = self._comparisons.setdefault(unique_id, {})[run.kind] = Comparison(run)
            if isinstance(result.error, NotRun):
                comparison.not_compared = result.error.message
            elif result.error and before and before.error and run.kind != "first":
                comparison.not_compared = f"It fails on both sides in {self._named(unique_id, run)}. {problem(result)}"
            elif result.error:
                comparison.error = problem(result)
                if before and before.error:
                    review.notes.append("It does not build on the base either.")
            elif result.status != "success":
                comparison.not_compared = problem(result)
            elif before and before.status != "success":
                when = "" if run.kind == "first" else f" in {self._named(unique_id, run)}"
                comparison.not_compared = f"It builds now, but not on the base{when}. {problem(before)}"
            elif has_rows(result.node) and (run.kind == "first" or has_rows(sides.old.get(unique_id))):
                production = (sides.production or {}).get(unique_id)
                if production and has_rows(sides.old[unique_id]) and not sides.find(production):
                    comparison.not_compared = f"{short(production)} does not exist in {self._report.against}."
                else:
                    ready[unique_id] = comparison
        return ready

    def _note_what_is_not_run(self, node: Node, log: StatementLog) -> list[str]:
        """`node` is that of a result, which has its compiled SQL."""
        sides = self._sides
        hook = f"a hook of {search_name(node)} that a review does not run"
        for key, usual in sides.new_relations.items() if log.not_written else ():
            if sides.database.key(usual)[2] in log.not_written:
                self._unseen[key] = f"may be written by {hook}"
        sql = (node.compiled_code or "") if isinstance(node, Code) and log.not_written else ""
        if read := sorted({name.lower() for name in log.not_written} & {*re.findall(r"\w+", sql.lower())}):
            self._unseen.setdefault(node.unique_id, f"reads {read[0]}, which is written by {hook}")
        return [f"This statement of a macro was not run: {quoted(sql, self._examples > 0)}" for sql in log.held_back]

    def conclude(self, runs: Runs, unknowns: Unknowns) -> None:
        report, sides = self._report, self._sides
        for unique_id, comparisons in self._comparisons.items():
            ordered = [comparisons[kind] for kind in runs.by_interest([unique_id]) if kind in comparisons]
            self._settle(self.nodes[unique_id], ordered, unknowns)
        differing = {key for key, review in self.nodes.items() if review.diff and review.diff.differs}
        for unique_id in self._edited.keys() - self._comparisons.keys():  # what is not built shows through its readers
            if (review := self.nodes.get(unique_id)) and not differing & descendants(self._children, [unique_id]):
                review.not_compared = review.not_compared or unknowns.about(unique_id)
        for review in self.nodes.values():
            if review.diff and review.diff.rows_before is not None:
                self._judge_columns(review)
            review.notes = list(dict.fromkeys(review.notes))
        # What follows a node whose change no build shows may differ, whatever the two sides say.
        hidden = [key for key, edit in self._edited.items() if edit.changes_hooks] + list(self._reach.unlinked)
        for source, why in (self._unseen | dict.fromkeys(hidden, "has a change that no build here shows")).items():
            for unique_id in descendants(self._children, [source]) & self.nodes.keys():
                review = self.nodes[unique_id]
                if review.diff and review.diff.rows_before is not None and not review.not_compared:
                    subject = "It" if unique_id == source else f"It follows {search_name(sides.node(source))}, which"
                    review.not_compared = f"{subject} {why}."
        for review in self.nodes.values():  # parents come first
            if review.status == "affected" and review.impact is None:
                parents = [self.nodes[key] for key in review.parents if self._passes_on(key)]
                review.reads_changed_data = any(
                    each.may_differ or (each.diff is None and each.reads_changed_data is not False) for each in parents
                )
        self._metrics.conclude(self.nodes, runs)
        report.nodes, report.notes = sorted(self.nodes.values(), key=_urgency), list(dict.fromkeys(report.notes))

    def _settle(self, review: NodeReview, comparisons: list[Comparison], unknowns: Unknowns) -> None:
        """A difference, an error or a doubt in any run is the node's."""
        unique_id = review.unique_id
        differing = [comparison for comparison in comparisons if comparison.diff and comparison.diff.differs]
        failed = [comparison for comparison in comparisons if comparison.error]
        shown = (failed or differing or [each for each in comparisons if each.diff] or comparisons)[0]
        review.diff, review.error = shown.diff, shown.error
        reasons = [review.not_compared, *(comparison.not_compared for comparison in comparisons)]
        if not (differing or failed):
            reasons.append(unknowns.about(unique_id))
        review.not_compared = next(filter(None, reasons), None)
        is_plain = shown.run.kind == "first" and not keeps_rows(self._sides.old.get(unique_id))
        if not (differing or failed) or is_plain:
            return
        review.notes.append(f"This shows {self._named(unique_id, shown.run)}.")
        for comparison in comparisons if comparisons[0].run.kind != "second" else ():
            if comparison is not shown and comparison.diff and comparison.run.kind != "second":
                outcome = diff_wording.difference(comparison.diff) or "no change"
                review.notes.append(f"After {self._named(unique_id, comparison.run)}: {outcome}.")

    def _named(self, unique_id: str, run: Run) -> str:
        if run.kind != "second" and (start := run.starts.get(unique_id)):
            return f"its next run, on a copy of {short(start)}"
        return RUN_NAMES[run.kind]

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
        beyond = [each.name for each in review.diff.columns if each.changed and each.name.lower() not in reached]
        if beyond and impact.kind in ("unchanged", "additive", "columns"):
            cause = f"{self._report.against} may be stale" if self._report.against else "it may differ on every build"
            review.notes.append(f"The change does not reach {', '.join(beyond)}: {cause}.")


def _urgency(review: NodeReview) -> tuple[bool, ...]:
    differs = review.differs and review.status != "added"
    may_differ = review.may_differ or review.reads_changed_data
    return not review.error, not review.breaking, not differs, not may_differ, review.status == "affected"
