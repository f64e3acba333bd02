"""A review from start to finish."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import msgspec

from sqlmill.context.run_context import RunContext
from sqlmill.context.settings_scope import SettingsScope
from sqlmill.engines import engine_for
from sqlmill.engines.interrupts import interruptibly
from sqlmill.errors import DatabaseError
from sqlmill.events import Note
from sqlmill.graph.nodes import Built, Node
from sqlmill.graph.results import Result
from sqlmill.project.profile import load_target
from sqlmill.review import queries
from sqlmill.review.base import Base
from sqlmill.review.building import Builder, in_parallel
from sqlmill.review.clock import Clock
from sqlmill.review.columns import Side, pair_up
from sqlmill.review.data_files import DataFiles
from sqlmill.review.diff import compare
from sqlmill.review.edits import Edits
from sqlmill.review.findings import Comparison, Findings
from sqlmill.review.git import Repository
from sqlmill.review.guard import GuardedDatabase
from sqlmill.review.hooks import hook_text
from sqlmill.review.impact import Reach
from sqlmill.review.keys import Keys, suggest_key
from sqlmill.review.metrics import MetricChanges
from sqlmill.review.plan import Plan
from sqlmill.review.profiles import add_profiles
from sqlmill.review.redaction import kind_only, redact
from sqlmill.review.rendering import Renderer
from sqlmill.review.report import Diff, QueryReview, Report
from sqlmill.review.runs import Run, Runs
from sqlmill.review.scratch import Scratch
from sqlmill.review.sides import TEST_TYPES, Sides, has_rows
from sqlmill.review.tested import Tested
from sqlmill.review.unknowns import Unknowns
from sqlmill.review.whole_rows import WholeRows
from sqlmill.run.order import Edges
from sqlmill.wording import listed, plural
from sqlmill.workspace.workspace import Workspace

PROGRESS = "ReviewProgress"  # the name of the notes that say what a review is busy with
_SEED_ROWS = 60  # in the diff of a seed


def review_project(
    context: RunContext,
    scratch: Scratch,
    ref: str | None,
    against: str | None,
    sql: Sequence[str],
    examples: int,
    charts: bool,
) -> Report:
    head = context.workspace
    repository = Repository(head.project.root)
    commit = repository.base(ref)
    database = GuardedDatabase(head.engine, head.reporter, scratch.prefix)
    try:
        base = Base(head, repository, commit, scratch.folder / "base")
        old = base.parse(head.engine)
        production = _production(head, base, database, against) if against else None
        abandoned = scratch.drop_abandoned(database)
        report = Report(
            project=head.project.name,
            target=head.engine.target.name,
            base=commit.label,
            base_commit=commit.id,
            against=against,
            has_examples=examples > 0,
            unknown=[f"{name} changed, and both sides use the new one." for name in base.changed_settings()],
        )
        try:
            edits = Edits(Sides(old, head, production, database, context.deferred), DataFiles(base))
            _Reviewer(edits, scratch, report, examples, charts).run(sql)
        finally:
            scratch.drop_schemas(database)
    finally:
        database.close()
    if abandoned:
        report.notes.append(f"Dropped {plural(abandoned, 'scratch schema')} that a killed review left.")
    if not head.reporter.secrets.may_be_in(msgspec.json.encode(report)):
        return report
    return msgspec.convert(_masked(msgspec.to_builtins(report), head), Report)


def _masked(value: object, workspace: Workspace) -> object:
    if isinstance(value, dict):
        return {key: _masked(item, workspace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, workspace) for item in value]
    return workspace.reporter.mask(value, in_code=True) if isinstance(value, str) else value


def _production(head: Workspace, base: Base, database: GuardedDatabase, target: str) -> Workspace:
    """The base as another target names it. Its relations are read through this target's connection."""
    scope = SettingsScope(head, head.options.vars, allow_secrets=True)
    options = msgspec.structs.replace(head.options, target=target)
    engine = engine_for(load_target(options, head.project, scope.render_value))
    head.reporter.keep_secret(engine.profile.credentials())
    database.connection().attach_target(engine)
    return base.parse(engine)


class _Reviewer:
    def __init__(self, edits: Edits, scratch: Scratch, report: Report, examples: int, charts: bool) -> None:
        self.edits, self.scratch, self.report = edits, scratch, report
        self.examples, self.charts = examples, charts
        sides = self.sides = edits.sides
        self._keys = Keys(sides.head.manifest, sides.base.manifest)

    def _say(self, text: str) -> None:
        self.sides.head.reporter.emit(Note("info", text, PROGRESS))

    def run(self, sql: Sequence[str]) -> None:
        sides, edits = self.sides, self.edits
        self._say("Finding what changed")
        edited = interruptibly(edits.find, sides.database.cancel)
        reach = interruptibly(lambda: Reach(edits, edited), sides.database.cancel)
        self._metrics = MetricChanges(sides, edited, reach, with_values=self.examples > 0)
        self.findings = Findings(edits, edited, reach, self._metrics, self.report, self.examples)
        self.unknowns, self.tested = Unknowns(edits, edited, reach), Tested(sides, self.examples)
        compared = reach.to_compare
        # With --against, the base was built at another moment.
        self._leaves_out_clocks = sides.production is not None and all(map(edits.keeps_clock_calls, edited))
        tests = [
            key
            for key, node in sides.new.items()
            if node.resource_type in TEST_TYPES and (compared.intersection(node.parents) or edits.changes_test(node))
        ]
        plan = self.plan = Plan(sides, compared)
        plan.need([*compared, *tests], on_head=True)
        plan.need([key for key in plan.head_builds & compared if has_rows(sides.old.get(key))], on_head=False)
        parents = {query: list(queries.parents_of(RunContext(sides.head, sides.database), query)) for query in sql}
        for query in sql:
            plan.need(parents[query], on_head=True)
            plan.need(queries.parents_of(RunContext(sides.base, sides.database), query), on_head=False)
        self._metrics.add_needs(plan)
        runs = interruptibly(lambda: Runs(edits, edited, plan, self.scratch), sides.database.cancel)
        self._note_hooks()
        self.findings.add_plan(plan)
        placed = self.placed = plan.place(self.scratch)
        self._new = Builder(placed.head, sides.database)
        self._old = Builder(placed.base, sides.database, edits.files.as_on_the_base)

        answers: dict[str, QueryReview] = {}

        def ask(run: Run) -> None:
            for query, read in parents.items():
                if run.kind == "first" or runs.by_interest(read)[0] == run.kind:
                    answers[query] = queries.run_query(sides, placed, query, self.examples > 0)

        failed = self._make(runs.first(), tests, ask)
        for run in interruptibly(lambda: runs.later(placed, failed), sides.database.cancel):
            self._make(run, [key for key in tests if self._can_run_again(key, run, failed)], ask)
        self.report.queries = [answers[query] for query in sql]
        self.report.tests = self.tested.worst_first()
        self.findings.conclude(runs, self.unknowns)

    def _can_run_again(self, unique_id: str, run: Run, failed: set[str]) -> bool:
        test = self.sides.new[unique_id]
        return test.resource_type == "test" and bool(run.builds & {*test.parents}) and failed.isdisjoint(test.parents)

    def _make(self, run: Run, tests: Collection[str], ask: Callable[[Run], None]) -> set[str]:
        """Build, compare and test both sides. Returns the nodes that either could not build."""
        sides, plan, clock = self.sides, self.plan, Clock(self.sides.database)
        head_builds, base_builds = plan.head_builds & run.builds, plan.base_builds & run.builds
        self._say(f"Building {len(head_builds) + len(base_builds)} relations in scratch schemas")
        self._new.begin(run.starts, clock)
        self._old.begin(run.starts, clock)
        new, old = self._work(self._new, self.edits.after), self._work(self._old, self.edits.before)
        built = in_parallel(self.placed.head, sides.children, head_builds | set(tests), new)
        base_order = sides.order(sides.base)
        unavailable = {key for key in plan.inputs if key in built and built[key].status != "success"}
        were_built = in_parallel(
            self.placed.base,
            base_order,
            base_builds | (unavailable & sides.old.keys()),
            lambda node: built[node.unique_id] if node.unique_id in unavailable else old(node),
        )
        comparisons = self.findings.add_builds(run, built, were_built, self._new.logs)
        self._say(f"Comparing {len(comparisons)} relations")
        no_order: Edges = {key: [] for key in comparisons}
        in_parallel(self.placed.head, no_order, comparisons, lambda node: self._compare(node, comparisons, clock))
        retried = [key for key in tests if built[key].status in ("fail", "warn") and self._ran_before(key)]
        self.tested.add(run, [built[key] for key in tests], in_parallel(self.placed.base, base_order, retried, old))
        interruptibly(lambda: ask(run), sides.database.cancel)
        failed = {key for results in (built, were_built) for key in results if results[key].status != "success"}
        if metrics := self._metrics.changed_by(run):
            self._say(f"Comparing {plural(len(metrics), 'metric')}")
            compare_metric = partial(self._metrics.compare, run=run, placed=self.placed, clock=clock, failed=failed)
            in_parallel(self.placed.head, {key: [] for key in metrics}, metrics, compare_metric)
        return failed

    def _work(self, builder: Builder, renderer: Renderer) -> Callable[[Node], Result]:
        def work(node: Node) -> Result:
            result = builder.run(node)
            if not self.examples:
                redact(self.sides.database, renderer, result)
            return result

        return work

    def _note_hooks(self) -> None:
        sides = self.sides
        if self.edits.changes_run_hooks():
            self.report.unknown.append("the on-run-start or on-run-end hooks changed, and a review does not run them.")
        if hooked := sorted(sides.new[key].name for key in self.plan.head_builds if hook_text(sides.new[key])):
            self.report.notes.append(f"Hooks ran only where they change their own node's rows: {listed(hooked)}.")

    def _ran_before(self, unique_id: str) -> bool:
        """Whether the base has the test, and all that it reads."""
        test = self.sides.old.get(unique_id)
        ready = self.plan.base_builds | self.plan.inputs.keys() | (self.sides.production or {}).keys()
        return test is not None and ready.issuperset(test.parents)

    def _without_clocks(self, node: Built, before: Side, after: Side, clock: Clock) -> tuple[Side, Side]:
        stamps = clock.columns_of(self.placed.head.relation_of(node), after.columns)
        left_out = {(each.name, each.sql_type) for each in stamps} & {(c.name, c.sql_type) for c in before.columns}
        if not left_out or len(left_out) == len(after.columns):
            return before, after
        names = [name for name, _ in sorted(left_out)]
        self.findings.nodes[node.unique_id].notes.append(f"Left out, as the time of the build: {listed(names)}.")
        old, new = (Side(side.source, [c for c in side.columns if c.name not in names]) for side in (before, after))
        return old, new

    def _compare(self, node: Node, comparisons: Mapping[str, Comparison], clock: Clock) -> Result:
        sides, comparison = self.sides, comparisons[node.unique_id]
        connection = sides.database.connection()

        def side(context: RunContext) -> Side | None:
            found = context.manifest.nodes.get(node.unique_id)
            if not (isinstance(found, Built) and has_rows(found)):
                return None
            relation = context.relation_of(found)
            return Side(relation.render(), connection.catalog.columns(relation))

        try:
            before, after = side(self.placed.base), side(self.placed.head)
            assert after is not None and isinstance(node, Built)
            if before and self._leaves_out_clocks:
                before, after = self._without_clocks(node, before, after, clock)
            diff = comparison.diff = compare(connection, before, after, self._keys.of(node.unique_id), self.examples)
            add_profiles(connection, diff, before, after, self.examples > 0, self.charts)
            if before and diff.rows_differ:
                self._explain_rows(node, diff, before, after)
            if not diff.differs:
                self.unknowns.observe(self.placed.head, comparison.run, node, diff.rows_after)
        except DatabaseError as error:
            message = error.message if self.examples else kind_only(error.message)
            comparison.not_compared = f"The database could not compare the two sides: {message}"
        return Result(node=node, status="success")

    def _explain_rows(self, node: Built, diff: Diff, before: Side, after: Side) -> None:
        connection = self.sides.database.connection()
        if not diff.key:
            diff.suggested_key = suggest_key(connection, diff, before, after)
        if self.examples and node.resource_type == "seed" and (pairs := pair_up(before.columns, after.columns)):
            rows = WholeRows(connection, before, after, pairs)
            diff.row_diff = rows.side_by_side(diff.key or diff.suggested_key, max(self.examples, _SEED_ROWS))
