"""The commands that run nodes against the database."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from sqlmill.artifacts.reading import last_timings, read_artifact
from sqlmill.artifacts.writing import sources_document
from sqlmill.commands.compiling import COMPILED_TYPES
from sqlmill.commands.session import Outcome, Session, new_invocation, open_session
from sqlmill.errors import UsageError, closest
from sqlmill.events import Listener, Note
from sqlmill.graph.manifest import BrokenTest
from sqlmill.graph.nodes import Code, Node, Source
from sqlmill.graph.results import FAILED, Result
from sqlmill.jinja.scope import scope_for
from sqlmill.project.options import Options
from sqlmill.project.project import Project, find_project_dir
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.execution import Execution, is_test_first

_TYPES = {
    "build": ("model", "seed", "snapshot", "test", "unit_test", "function", "exposure", "saved_query"),
    "run": ("model",),
    "test": ("test", "unit_test"),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
    "clone": ("model", "seed", "snapshot"),
    "compile": COMPILED_TYPES,
}
# A retry does what the first run did, and only these may be given anew.
_RETRY_OVERRIDES = (
    *("project_dir", "profiles_dir", "profile", "target", "target_path", "log_path", "vars", "threads"),
    *("full_refresh", "fail_fast", "warn_error", "warn_error_options", "debug", "quiet"),
)


def build(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Run seeds, models, snapshots and tests in order. What a failure blocks is skipped."""
    return execute("build", options, listener)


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
    """Make views of the relations that the --state manifest describes."""
    return execute("clone", options, listener)


def execute(
    command: str,
    options: Options | None,
    listener: Listener | None,
    only: Collection[str] | None = None,
    passed: Collection[str] = (),
) -> Outcome:
    """A retry runs `only` some nodes, and says which tests `passed` the last time."""
    with open_session(command, options, listener) as session:
        invocation, types = session.invocation, _TYPES[command]
        types = tuple(session.resource_types(types)) if command in ("build", "test", "clone") else types
        if only is None:
            selected = session.select(types)
        else:
            selected = invocation.selected = {unique_id for unique_id in only if unique_id in session.manifest.nodes}
            if is_test_first(invocation):
                selected |= _tests_of(session, selected, passed)
            if invocation.options.defer:
                session.defer()
        broken = _broken_tests(session, only) if "test" in types and command != "compile" else []
        if not selected and not broken:
            session.reporter.warn("NothingToDo", f"Nothing to do: there is nothing selected to {command}.")
        execution = Execution(invocation, selected, last_timings(invocation.target_dir / "run_results.json"))
        if command == "clone":
            session.defer()
            results = execution.run(lambda node: _clone(session, node), with_hooks=False)
        elif command == "compile":
            results = execution.compile()
        else:
            results = execution.run(broken_tests=broken)
        return session.conclude(results, execution.was_interrupted)


def _tests_of(session: Session, built: Collection[str], tests: Collection[str]) -> set[str]:
    """Those of `tests` that read what is to be built. They passed on other rows, so they must run again."""
    nodes, children = session.manifest.nodes, session.manifest.children()
    reached, pending = set(built), list(built)
    for unique_id in pending:
        for child in set(children[unique_id]) - reached:
            reached.add(child)
            if nodes[child].config.get("materialized") == "ephemeral":
                pending.append(child)
    return reached & set(tests)


def _broken_tests(session: Session, only: Collection[str] | None) -> list[BrokenTest]:
    """With a selection, those that were most likely meant for a selected node."""
    broken, options = session.manifest.broken_tests, session.options
    if only is not None:
        return [test for test in broken if test.node.unique_id in only]
    if not broken or not (options.select or options.selector):
        return [test for test in broken if test.node.name not in options.exclude]
    selected = set(session.invocation.selected)
    named = {
        session.manifest.nodes[unique_id].name for unique_id in session.select(("model", "seed", "snapshot", "source"))
    }
    session.invocation.selected = selected
    known = [
        *session.manifest.names("ref"),
        *(name.partition(".")[2] for name in session.manifest.names("source")),
    ]
    return [
        test
        for test in broken
        if isinstance(node := test.node, Code)
        and any(closest(name, known) in named for name in [*(r.name for r in node.refs), *(s[1] for s in node.sources)])
    ]


def _clone(session: Session, node: Node) -> Result:
    from sqlmill.run.materializations.models import clone as clone_node

    def work(stopwatch: Stopwatch) -> Result:
        message = clone_node(scope_for(session.invocation, node), session.invocation.deferred.get(node.unique_id))
        return Result(node=node, status="success", message=message)

    return attempt(session.invocation, node, work)


def retry(options: Options | None = None, *, listener: Listener | None = None) -> Outcome:
    """Run again what failed or was skipped in the last run."""
    given, usual = options or Options(), Options()
    invocation = new_invocation("retry", given, listener)
    invocation.project = Project(find_project_dir(given.project_dir))
    path = (invocation.project.root / given.state if given.state else invocation.target_dir) / "run_results.json"
    if (last := read_artifact(path)) is None:
        raise UsageError(f"There is no run to retry: {path} does not exist.")
    arguments = last.get("args") or {}
    command = arguments.get("which")
    kept = {key: value for key, value in arguments.items() if key in Options.__struct_fields__ and value is not None}
    if any(value == "*****" and name not in given.vars for name, value in kept.get("vars", {}).items()):
        raise UsageError("The last run had secret vars, which are not stored. Give them again with --vars.")
    for key in ("project_dir", "profiles_dir", "log_path", "warn_error_options"):
        if key != "profiles_dir" or not Path(kept.get(key, "")).is_dir():  # it may have run on another machine
            kept.pop(key, None)
    changed = {key: value for key in _RETRY_OVERRIDES if (value := getattr(given, key)) != getattr(usual, key)}
    changed["vars"] = {**kept.get("vars", {}), **given.vars}
    again = Options(**kept | changed)
    unfinished = [row["unique_id"] for row in last.get("results", []) if row["status"] in (*FAILED, "skipped")]
    if not unfinished:
        invocation.reporter.emit(Note("info", f"Nothing to retry: the last command, {command}, succeeded."))
        return Outcome(success=True)
    if command == "run-operation":
        from sqlmill.commands.operation import run_operation

        return run_operation(
            arguments.get("macro"),
            again,
            args=arguments.get("args"),
            sql=arguments.get("sql"),
            listener=listener,
        )
    if command not in _TYPES:
        raise UsageError(f"The last command was '{command}', which cannot be retried.")
    nodes = [unique_id for unique_id in unfinished if not unique_id.startswith("operation.")]
    passed = [row["unique_id"] for row in last["results"] if row["status"] in ("pass", "warn")]
    return execute(command, again, listener, nodes, passed)


def source_freshness(
    options: Options | None = None, *, output: str | Path | None = None, listener: Listener | None = None
) -> Outcome:
    """Check how old each source's newest row is, and write sources.json."""
    from sqlmill.run.freshness import has_freshness

    with open_session("source freshness", options, listener) as session:
        invocation, nodes = session.invocation, session.manifest.nodes
        sources = [
            key for key in session.select(["source"]) if isinstance(s := nodes[key], Source) and has_freshness(s)
        ]
        if not sources:
            session.reporter.warn("NothingToDo", "Nothing to do: no selected source has a freshness rule.")
        execution = Execution(invocation, sources)
        results = execution.run(with_hooks=invocation.flag("source_freshness_run_project_hooks", True))
        document = sources_document(results, session.header("sources/v3"), session.elapsed)
        session.write(invocation.project.root / output if output else "sources.json", document)
        return session.outcome(results, execution.was_interrupted)
