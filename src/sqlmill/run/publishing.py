"""`build --test-first`: relations are staged, tested there, and published only if their tests pass."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from sqlmill.context.target_files import write_node_file
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import Event, NodeFinished, NodeStarted, Note
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Code, GenericTest, Node
from sqlmill.graph.results import Result
from sqlmill.run.attempt import attempt
from sqlmill.run.candidates import MATERIALIZATIONS, Candidate
from sqlmill.run.gates import Gate, plan_gates
from sqlmill.run.order import build_edges
from sqlmill.run.runner import Runner
from sqlmill.run.scheduler import Scheduler

_TABLE_ONLY = re.compile(r"\b(ctid|rowid|xmin|tableoid|tablesample)\b", re.I)


class GateRun:
    """One gate while it runs."""

    def __init__(self, gate: Gate, runner: Runner) -> None:
        self.gate, self._runner, self._context = gate, runner, runner.context
        self._staging: dict[str, Relation] = {}
        self._staging_runner = Runner(dataclasses.replace(runner.context, staging=self._staging))
        self._candidates: dict[str, Candidate] = {}
        self._published: set[str] = set()
        self.results: dict[str, Result] = {}
        nodes = self._context.manifest.nodes
        needs_table = any(_TABLE_ONLY.search(self._text(nodes[key])) for key in (*gate.members, *gate.tests))
        for node in (nodes[key] for key in gate.members):
            assert isinstance(node, Built)
            if node.materialized not in MATERIALIZATIONS:
                error = UsageError(
                    f"--test-first cannot build the materialization '{node.materialized}' staged. To publish "
                    f"{node.name} before its tests run, give it the config meta: {{test_first: false}}."
                )
                raise error.at(self._context.workspace.shown_path(node))
            self._candidates[node.unique_id] = Candidate(node, runner, self._staging_runner, self._staging, needs_table)
        self.step = Node(
            name=f"of {', '.join(nodes[key].name for key in gate.members)}",
            resource_type="publication",
            unique_id=gate.step,
            fqn=[],
            **{key: getattr(nodes[gate.members[0]], key) for key in ("package_name", "path", "original_file_path")},
        )

    def _text(self, node: Node) -> str:
        arguments = node.test_metadata if isinstance(node, GenericTest) else ""
        return f"{self._context.manifest.text_of(node)} {arguments}" if isinstance(node, Code) else ""

    def run(self, node: Node) -> Result:
        if node is self.step:
            return self._publish()
        if candidate := self._candidates.get(node.unique_id):
            result = self._runner.stage(candidate.node, candidate.build, reads_staged=bool(self._staging))
        elif isinstance(node, Built) and node.config.get("store_failures_as") == "view":
            # A view would lose its rows with the candidate.
            result = self._staging_runner.run(replace(node, config=node.config | {"store_failures_as": "table"}))
        else:
            result = (self._staging_runner if self._staging else self._runner).run(node)
        if compiled := self._context.outputs.compiled.get(node.unique_id):
            for unique_id in (node.unique_id, *compiled.ctes):
                self._use_published_names(unique_id)
        result.node = self._context.outputs.added_to(node)
        return result

    def _use_published_names(self, unique_id: str) -> None:
        """The staging relations will soon be gone. Compiling again would repeat whatever the node's Jinja does."""

        def renamed(sql: str) -> str:
            for key, staged in list(self._staging.items()):
                sql = sql.replace(staged.identifier or "", self._candidates[key].node.alias)
            return sql

        node, compiled = self._context.manifest.nodes[unique_id], self._context.outputs.compiled
        if isinstance(node, Code) and (sql := renamed(compiled[unique_id].sql)) != compiled[unique_id].sql:
            ctes = {key: renamed(cte) for key, cte in compiled[unique_id].ctes.items()}
            compiled[unique_id] = CompiledNode(
                sql, ctes, write_node_file(self._context.workspace, node, "compiled", sql)
            )

    def _publish(self) -> Result:
        # `on_error: continue` lets this step start after a failure.
        if any(result.status not in ("success", "reused", "pass", "warn") for result in self.results.values()):
            return Result(node=self.step, status="success" if len(self._candidates) == 1 else "error")
        self.discard(only_rebuilt=True)
        for key, candidate in self._candidates.items():
            if self.results[key].status == "reused":
                self._published.add(key)
                continue
            outcome, result = attempt(self._context, candidate.node, candidate.publish), self.results[key]
            result.execution_time += outcome.execution_time
            result.add_jobs(outcome.jobs)
            result.timing[-1].completed_at = outcome.timing[-1].completed_at
            if outcome.failed:
                result.status, result.message, result.error = outcome.status, outcome.message, outcome.error
            self._runner.published(result)
            if outcome.failed:
                return Result(node=self.step, status="error")
            self._published.add(key)
        return Result(node=self.step, status="success")

    def discard(self, only_rebuilt: bool = False) -> None:
        for candidate in reversed(self._candidates.values()):
            if candidate.is_rebuilt or not only_rebuilt:
                try:
                    candidate.discard()
                except SqlmillError as error:
                    self._context.database.finish_work(succeeded=False)
                    text = f"The untested copy of {candidate.node.name} is left for the next run to drop: {error}"
                    self._context.engine.run.has_left_something = True
                    self._context.reporter.emit(Note("warn", text))

    def conclude(self) -> list[Result]:
        """The results as they stand once publication is decided, relations before their tests."""
        failed = next((each.node for each in self.results.values() if each.failed and not each.was_cancelled), None)
        for key in self._candidates.keys() - self._published:
            if (result := self.results[key]).status in ("success", "reused"):
                cause = (
                    f"the {failed.resource_type.replace('_', ' ')} {failed.name} failed"
                    if failed
                    else "not all of its tests ran"
                )
                result.status, result.message, result.blocked_by = "skipped", f"Not published, as {cause}.", failed
                result.adapter_response, result.batch_results = {}, None
                result.add_jobs([])  # they were billed all the same
        unpublished = [each.node.name for key, each in self._candidates.items() if key not in self._published]
        for key in self.gate.tests:
            self.results[key].unpublished = unpublished
        return [self.results[key] for key in (*self.gate.members, *self.gate.tests)]


class GatedBuild:
    """Gives the scheduler a step for each publication, and keeps those steps out of what is reported."""

    def __init__(self, runner: Runner, selected: Collection[str], last_seconds: Mapping[str, float]) -> None:
        self._runner, self._total = runner, len(selected)
        context = self._context = runner.context
        gates, edges = plan_gates(context.manifest.nodes, build_edges(context, selected), selected, self._has_readers)
        self._steps = {gate.step: GateRun(gate, runner) for gate in gates}
        self._gate_runs = {
            key: self._steps[gate.step] for gate in gates for key in (gate.step, *gate.members, *gate.tests)
        }
        self._indexes: dict[str, int] = {}
        self.results: list[Result] = []

        steps = {key: gate_run.step for key, gate_run in self._steps.items()}
        self.scheduler = Scheduler(
            context, edges, {*selected, *steps}, self._run, last_seconds, steps, self._relay, combines_tests=True
        )

    def _has_readers(self, view: Node) -> bool:
        assert isinstance(view, Built)
        existing = self._context.database.find(self._context.relation_of(view))
        return existing is not None and existing.is_view

    def _run(self, node: Node) -> Result:
        return self._gate_runs.get(node.unique_id, self._runner).run(node)

    def _relay(self, event: Event) -> None:
        """A relation's result waits for its publication, so that no listener takes it for built too soon."""
        if isinstance(event, NodeStarted):
            if event.node.unique_id not in self._steps:
                self._context.reporter.emit(NodeStarted(event.node, self._index(event.node), self._total))
        elif not isinstance(event, NodeFinished):
            self._context.reporter.emit(event)
        elif (key := event.result.node.unique_id) in self._steps:
            self._report(self._steps[key].conclude())
        elif key in self._gate_runs:
            self._gate_runs[key].results[key] = event.result
        else:
            self._report([event.result])

    def _index(self, node: Node) -> int:
        return self._indexes.setdefault(node.unique_id, len(self._indexes) + 1)

    def _report(self, results: list[Result]) -> None:
        for result in results:
            self.results.append(result)
            self._context.reporter.emit(NodeFinished(result, self._index(result.node), self._total))

    def clean_up(self) -> None:
        for gate_run in self._steps.values():
            gate_run.discard()
