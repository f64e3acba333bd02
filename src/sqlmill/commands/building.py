"""The commands that run nodes against the database."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from sqlmill.artifacts.writing import run_results_document, sources_document
from sqlmill.commands.compiling import COMPILED_TYPES
from sqlmill.commands.journal import LastRun, recorded_session
from sqlmill.commands.resuming import select_unfinished, without_appending_twice
from sqlmill.commands.session import Outcome, Session, open_session
from sqlmill.commands.time_flags import check_time_flags
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.scope import scope_for
from sqlmill.errors import UsageError
from sqlmill.events import Listener
from sqlmill.graph.nodes import Node, Source
from sqlmill.graph.results import Result
from sqlmill.project.command_line import WORK_FLAGS, as_flags
from sqlmill.project.options import Options
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.execution import Execution, is_reusing
from sqlmill.run.runner import clone as clone_node
from sqlmill.wording import suggested

_TYPES = {
    "build": ("model", "seed", "snapshot", "test", "unit_test", "function", "exposure", "saved_query"),
    "run": ("model",),
    "test": ("test", "unit_test"),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
    "clone": ("model", "seed", "snapshot"),
    "compile": COMPILED_TYPES,
}


def build(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Run seeds, models, snapshots and tests in order. What a failure blocks is skipped."""
    if options and options.dry_run:
        return _plan(options, listener)
    return execute("build", options, listener)


def _plan(options: Options, listener: Listener | None) -> Outcome:
    from sqlmill.reuse.plan import Planner

    with open_session("build", options, listener, writes_manifest=False, read_only=True) as session:
        if not is_reusing(session.context):
            raise UsageError("--dry-run shows what --reuse would build. Pass --reuse too.")
        selected = session.select(session.resource_types(_TYPES["build"]))
        execution, planner = Execution(session.context, selected), Planner(session.context)
        results = execution.visit(planner.run)
        planner.show(results)
        return session.outcome(results, execution.was_interrupted)


def run(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Build models."""
    return execute("run", options, listener)


def test(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Run data tests and unit tests."""
    return execute("test", options, listener)


def seed(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Load CSV files."""
    return execute("seed", options, listener)


def snapshot(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Record how rows have changed."""
    return execute("snapshot", options, listener)


def clone(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Make views, or zero-copy clones, of the relations that the --state manifest describes."""
    return execute("clone", options, listener)


def execute(command: str, options: Options | None, listener: Listener | None, last: LastRun | None = None) -> Outcome:
    """A retry gives the `last` run, and does only what that left undone."""
    last = last or LastRun()
    start = LastRun(target=last.target, schema=last.schema, statuses=last.statuses, batches=last.batches)
    with recorded_session(command, options, listener, start) as (session, journal):
        types = _TYPES[command]
        types = tuple(session.resource_types(types)) if command in ("build", "test", "clone") else types
        selected = select_unfinished(session, last, types) if last.statuses else session.select(types)
        if command == "clone":
            session.defer()
        if command == "build" and session.options.export_saved_queries:
            from sqlmill.run.exports import with_exports

            session.context = with_exports(session.context)
        session.context = replace(session.context, earlier_batches=last.batches)
        execution = Execution(session.context, selected, session.history.timings())
        check_time_flags(session.context, execution.selected)
        execution.owes_hooks = bool(last.statuses)
        if not selected and not execution.owes_hooks:
            hint = _other_kinds(session, command)
            session.reporter.warn("NothingToDo", f"Nothing to do: there is nothing selected to {command}.{hint}")
        journal.plan(session.workspace, list(execution.selected))
        if command == "clone":
            results = execution.run(lambda node: _clone(session, node), with_hooks=False)
        elif command == "compile":
            results = execution.compile()
        else:
            with _reusing(execution):
                results = execution.run(without_appending_twice(execution.runner, last) if last.stored else None)
        return journal.end(session.conclude(results, execution.was_interrupted))


def _other_kinds(session: Session, command: str) -> str:
    """A sentence for `run --select A_SEED` and the like."""
    options = session.options
    if command not in ("run", "seed", "snapshot") or not (options.select and session.matching(_TYPES["clone"])):
        return ""
    build = suggested("build", *as_flags(options, WORK_FLAGS))
    return f" It takes only {_TYPES[command][0]}s, and {build} takes every kind."


def _reusing(execution: Execution) -> AbstractContextManager[object]:
    if not is_reusing(execution.context):
        return nullcontext()
    from sqlmill.reuse.runner import ReusingRunner

    execution.runner = runner = ReusingRunner(execution.context)
    return runner.recording()


def _clone(session: Session, node: Node) -> Result:
    def work(stopwatch: Stopwatch) -> Result:
        scope = scope_for(session.context, node, overrides=Overrides({"pre_hooks": [], "post_hooks": []}))
        message = clone_node(scope, session.context.deferred.get(node.unique_id))
        response = scope.results["main"].response.to_dict(omit_none=True) if "main" in scope.results else {}
        return Result(node=node, status="success", message=message, adapter_response=response)

    return attempt(session.context, node, work)


def source_freshness(
    options: Options | None = None, *, output: str | Path | None = None, listener: Listener | None = None
) -> Outcome:
    """Check how old each source's newest row is, and write sources.json."""
    from sqlmill.run.freshness import has_freshness

    with open_session("source freshness", options, listener) as session:
        workspace, nodes = session.workspace, session.manifest.nodes
        sources = [
            key for key in session.select(["source"]) if isinstance(s := nodes[key], Source) and has_freshness(s)
        ]
        if not sources:
            session.reporter.warn("NothingToDo", "Nothing to do: no selected source has a freshness rule.")
        execution = Execution(session.context, sources)
        results = execution.run(with_hooks=workspace.flag("source_freshness_run_project_hooks", True))
        document = sources_document(results, session.header("sources/v3"), session.elapsed)
        session.write(workspace.project.root / output if output else "sources.json", document)
        hooks = run_results_document([each for each in results if each.node.unique_id not in sources], {}, 0, {})
        session.record_artifact(document | {"results": document["results"] + hooks["results"]}, "freshness")
        return session.outcome(results, execution.was_interrupted)
