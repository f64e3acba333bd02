"""A review from start to finish."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from sqlmill.engines import engine_for
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.events import Note
from sqlmill.graph.nodes import Built, Hook, Node
from sqlmill.graph.results import Result
from sqlmill.jinja.invocation import Invocation
from sqlmill.jinja.settings_scope import SettingsScope
from sqlmill.project.profile import load_target
from sqlmill.review import queries
from sqlmill.review.base import Base
from sqlmill.review.building import Builder, in_parallel, interruptibly
from sqlmill.review.diff import Side, compare
from sqlmill.review.edits import HOOKS, Edits
from sqlmill.review.findings import Findings
from sqlmill.review.git import Repository
from sqlmill.review.guard import GuardedDatabase
from sqlmill.review.impact import Reach
from sqlmill.review.keys import Keys
from sqlmill.review.plan import Plan
from sqlmill.review.profiles import add_profiles
from sqlmill.review.report import Report
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import TEST_TYPES, Sides, has_rows

PROGRESS = "ReviewProgress"  # the name of the notes that say what a review is busy with


def review_project(
    head: Invocation, scratch: Scratch, ref: str | None, against: str | None, sql: Sequence[str], examples: int
) -> Report:
    repository = Repository(head.project.root)
    commit = repository.base(ref)
    database = head.database = GuardedDatabase(head.engine, head.reporter, scratch.prefix)
    try:
        base = Base(head, repository, commit, scratch.folder / "base")
        old = base.parse(head.engine)
        production = _production(head, base, against) if against else None
        abandoned = scratch.drop_abandoned(database)
        report = Report(
            project=head.project.name,
            target=head.engine.target.name,
            base=commit.label,
            base_commit=commit.id,
            against=against,
            has_examples=examples > 0,
        )
        try:
            _Reviewer(Sides(old, head, production, database), scratch, report, examples).run(sql)
        finally:
            scratch.drop_schemas(database)
    finally:
        database.close()
    if abandoned:
        report.notes.append(f"Dropped {abandoned} scratch schema{'s' * (abandoned > 1)} that a killed review left.")
    return msgspec.convert(_masked(msgspec.to_builtins(report), head), Report)


def _masked(value: Any, invocation: Invocation) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, invocation) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, invocation) for item in value]
    return invocation.reporter.mask(value, in_code=True) if isinstance(value, str) else value


def _production(head: Invocation, base: Base, target: str) -> Invocation:
    """The base as another target names it. Its relations are read through this target's connection."""
    scope = SettingsScope(head, head.options.vars, allow_secrets=True)
    options = msgspec.structs.replace(head.options, target=target)
    engine = engine_for(load_target(options, head.project, scope.render_value))
    head.reporter.keep_secret(engine.secrets())
    head.database.connection().reach(engine)
    return base.parse(engine)


class _Reviewer:
    def __init__(self, sides: Sides, scratch: Scratch, report: Report, examples: int) -> None:
        self.sides, self.scratch, self.report, self.examples = sides, scratch, report, examples

    def _say(self, text: str) -> None:
        self.sides.head.reporter.emit(Note("info", text, PROGRESS))

    def run(self, sql: Sequence[str]) -> None:
        sides, report = self.sides, self.report
        self._say("Finding what changed")
        edits = Edits(sides)
        edited = interruptibly(sides.database, edits.find)
        reach = interruptibly(sides.database, lambda: Reach(edits, edited))
        findings = self.findings = Findings(edits, edited, reach, report, self.examples)
        compared = reach.to_compare
        tests = [
            key
            for key, node in sides.new.items()
            if node.resource_type in TEST_TYPES and (compared.intersection(node.parents) or edits.changes_test(node))
        ]
        plan = Plan(sides, compared)
        plan.need([*compared, *tests], on_head=True)
        plan.need([key for key in plan.head_builds & compared if has_rows(sides.old.get(key))], on_head=False)
        for query in sql:
            plan.need(queries.parents_of(sides.head, query), on_head=True)
            plan.need(queries.parents_of(sides.base, query), on_head=False)
        continued = self._continued(plan, {key for key, edit in edited.items() if edit.changes_only_later_runs})
        self._note_what_is_not_run(plan)
        findings.add_plan(plan, continued)
        plan.relocate(self.scratch)

        self._say(f"Building {len(plan.head_builds) + len(plan.base_builds)} relations in scratch schemas")
        new, old = Builder(sides.head, sides.database, continued), Builder(sides.base, sides.database, continued)
        built = in_parallel(sides.head, sides.children, plan.head_builds | set(tests), new.run)
        base_order = sides.order(sides.base)
        unavailable = {key for key in plan.inputs if key in built and built[key].status != "success"}
        were_built = in_parallel(
            sides.base,
            base_order,
            plan.base_builds | (unavailable & sides.old.keys()),
            lambda node: built[node.unique_id] if node.unique_id in unavailable else old.run(node),
        )
        to_diff = findings.add_builds(built, were_built, new.held_back)
        self._say(f"Comparing {len(to_diff)} relations")
        self._keys = Keys(sides.head.manifest, sides.base.manifest)
        in_parallel(sides.head, {key: [] for key in to_diff}, to_diff, self._compare)
        retried = [key for key in tests if built[key].status in ("fail", "warn") and self._ran_before(key, plan)]
        findings.add_tests([built[key] for key in tests], in_parallel(sides.base, base_order, retried, old.run))
        report.queries = interruptibly(sides.database, lambda: [queries.run_query(sides, query) for query in sql])
        findings.conclude()

    def _continued(self, plan: Plan, edited_for_later_runs: set[str]) -> dict[str, Relation | None]:
        """The nodes whose rows depend on those that they already hold, and the table that holds them."""
        continued = {}
        for unique_id in plan.head_builds & plan.compared:
            node = self.sides.new[unique_id]
            assert isinstance(node, Built)
            is_incremental = node.materialized == "incremental" and node.config["incremental_strategy"] != "microbatch"
            keeps_history = node.resource_type == "snapshot" or (
                is_incremental and node.config["full_refresh"] is False
            )
            found = self.sides.existing(unique_id) if unique_id in self.sides.old else None
            table = found if found and found.is_table else None
            if (keeps_history and table) or (is_incremental and unique_id in edited_for_later_runs):
                continued[unique_id] = table
        return continued

    def _note_what_is_not_run(self, plan: Plan) -> None:
        sides = self.sides
        old, new = (
            [node.raw_code for node in nodes.values() if isinstance(node, Hook)] for nodes in (sides.old, sides.new)
        )
        if old != new:
            self.report.notes.append("The on-run-start or on-run-end hooks changed. What they do is not reviewed.")
        hooked = [key for key in plan.head_builds if any(map(sides.new[key].config.get, HOOKS))]
        names = ", ".join(sorted(sides.new[key].name for key in hooked)[:5]) + (" and more" if len(hooked) > 5 else "")
        self.report.notes.append(f"Hooks and grants were not run{f' (there are hooks on {names})' if hooked else ''}.")

    def _ran_before(self, unique_id: str, plan: Plan) -> bool:
        """Whether the base has the test, and all that it reads."""
        test = self.sides.old.get(unique_id)
        ready = plan.base_builds | plan.inputs.keys() | (self.sides.production or {}).keys()
        return test is not None and ready.issuperset(test.parents)

    def _compare(self, node: Node) -> Result:
        sides, review = self.sides, self.findings.nodes[node.unique_id]
        connection = sides.database.connection()

        def side(invocation: Invocation) -> Side | None:
            found = invocation.manifest.nodes.get(node.unique_id)
            if not (isinstance(found, Built) and has_rows(found)):
                return None
            relation = invocation.relation_of(found)
            return Side(relation.render(), connection.columns(relation))

        try:
            before, after = side(sides.base), side(sides.head)
            assert after is not None
            review.diff = compare(connection, before, after, self._keys.of(node.unique_id), self.examples)
            add_profiles(connection, review.diff, before, after, with_values=self.examples > 0)
        except DatabaseError as error:
            review.not_compared = f"The database could not compare the two sides: {error.message}"
        return Result(node=node, status="success")
