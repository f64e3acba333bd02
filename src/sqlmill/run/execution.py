"""A whole run: schemas, hooks, and the nodes between them."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping

from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope
from sqlmill.errors import closest
from sqlmill.events import RunFinished, RunStarted
from sqlmill.graph.nodes import Built, Node
from sqlmill.graph.results import Result
from sqlmill.run.hooks import end_of_run_names, hooks_of, run_hooks
from sqlmill.run.order import build_edges
from sqlmill.run.runner import Runner
from sqlmill.run.scheduler import Scheduler


def is_test_first(context: RunContext) -> bool:
    if context.workspace.invocation.command != "build":
        return False
    project = context.workspace.project
    for key in project.flags:
        if key != "test_first" and closest(str(key), ["test_first"], 0.85):
            raise project.error(f"Unknown flag '{key}'. Did you mean 'test_first'?", ["flags", key])
    return _switch(context, "test_first")


def is_reusing(context: RunContext) -> bool:
    return context.workspace.invocation.command == "build" and _switch(context, "reuse")


def _switch(context: RunContext, name: str) -> bool:
    if not isinstance(wanted := context.workspace.flag(name, False), bool):
        raise context.workspace.project.error(f"'{name}' is true or false.", ["flags", name])
    return wanted


class Execution:
    def __init__(self, context: RunContext, selected: Collection[str], last_seconds: Mapping[str, float] = {}) -> None:
        self.context, self.runner, self._last_seconds = context, Runner(context), last_seconds
        nodes = context.manifest.nodes
        # An ephemeral model is compiled by the nodes that read it, and has no result.
        self.selected = {unique_id for unique_id in selected if not nodes[unique_id].is_ephemeral}
        self._ephemeral = set(selected) - self.selected
        self.was_interrupted = False
        self.owes_hooks = False  # a retry runs them even if they are all that is left

    def compile(self) -> list[Result]:
        return self._schedule(self._scheduler(self.selected | self._ephemeral, self.runner.compile, builds=False))

    def visit(self, work: Callable[[Node], Result]) -> list[Result]:
        """Go through the nodes in the order of a run, with no hooks and no schemas made."""
        return self._schedule(self._scheduler(self.selected, work))

    def run(self, work: Callable[[Node], Result] | None = None, with_hooks: bool = True) -> list[Result]:
        context, started = self.context, time.perf_counter()
        reporter, target = context.reporter, context.engine.target
        results: list[Result] = []
        if self.selected or self.owes_hooks:
            reporter.emit(RunStarted(len(self.selected), target.threads, target.name))
            if context.engine.remark:
                reporter.info(context.engine.remark)
            if tests_first := is_test_first(context):
                context.engine.refuse_if_writes_unseen("--test-first")
            self._create_schemas()
            gated = None
            if tests_first:
                from sqlmill.run.publishing import GatedBuild

                gated = GatedBuild(self.runner, self.selected, self._last_seconds)
            results += run_hooks(self.runner.compiler, hooks_of(context, "on-run-start") if with_hooks else [], {})
            scheduler = gated.scheduler if gated else self._scheduler(self.selected, work or self.runner.run)
            if any(result.failed for result in results) and context.workspace.flag(
                "skip_nodes_if_on_run_start_fails", True
            ):
                scheduler.stop("Skipped, as an on-run-start hook failed.")
            ran = self._schedule(scheduler)
            if gated:
                gated.clean_up()
                ran = gated.results
            results += ran
            if with_hooks and not self.was_interrupted and (hooks := hooks_of(context, "on-run-end")):
                try:
                    results += run_hooks(self.runner.compiler, hooks, end_of_run_names(context, ran))
                except KeyboardInterrupt:  # the nodes' results must still be recorded
                    context.database.finish_work(succeeded=False)
                    self.was_interrupted = True
        reporter.emit(RunFinished(results, time.perf_counter() - started, self.was_interrupted))
        if any(result.failures and result.unpublished and not result.stored_failures for result in results):
            reporter.info("To see all the rows that held a relation back, run `sqlmill retry --store-failures`.")
        return results

    def _scheduler(self, selected: set[str], work: Callable[[Node], Result], builds: bool = True) -> Scheduler:
        context = self.context
        is_build = context.workspace.invocation.command == "build"
        edges = build_edges(context, selected) if is_build else context.manifest.children()
        return Scheduler(context, edges, selected, work, self._last_seconds, builds=builds, combines_tests=builds)

    def _schedule(self, scheduler: Scheduler) -> list[Result]:
        results = scheduler.run()
        self.was_interrupted = scheduler.was_interrupted
        return results

    def _create_schemas(self) -> None:
        context = self.context
        scope = Scope(context, context.workspace.project.name, None, execute=True)
        _ = scope.connection  # so that a database that is down is one error, not one for each node
        writers = {}
        for unique_id in self.selected:
            node = context.manifest.nodes[unique_id]
            if isinstance(node, Built) and (node.relation_name or context.options.store_failures):
                writers[node.database or "", node.schema] = node
        for unique_id in context.exports:
            from sqlmill.run.exports import export_models

            for model in export_models(context.workspace, context.manifest.nodes[unique_id]):
                writers[model.database or "", model.schema] = model
        relations = [context.relation_of(node) for _, node in sorted(writers.items())]
        context.database.list_ahead(relations)
        for relation in relations:
            if not context.database.has_schema(relation):
                scope.lookup("adapter").create_schema(relation)
                context.database.schema_created(relation)
            context.database.clear_leftovers(relation)
        context.database.finish_work(succeeded=True)
