"""Which nodes a retry runs, and how it finishes a model whose rows are already stored."""

from __future__ import annotations

from collections.abc import Callable, Collection

from sqlmill.commands.journal import LastRun
from sqlmill.commands.session import Session
from sqlmill.context.scope import scope_for
from sqlmill.errors import DataError
from sqlmill.events import COMMITTING
from sqlmill.graph.nodes import Model, Node
from sqlmill.graph.results import Result
from sqlmill.graph.walking import reachable
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.execution import is_test_first
from sqlmill.run.runner import Runner
from sqlmill.wording import suggested


def select_unfinished(session: Session, last: LastRun, types: Collection[str]) -> set[str]:
    context, nodes = session.context, session.manifest.nodes
    selected = last.unfinished & nodes.keys()
    if gone := last.unfinished - selected:
        # A renamed model, or a test with other arguments, has a new id, and must not go unrun for that.
        selected |= session.matching(types) - last.statuses.keys()
        names = ", ".join(sorted(key.split(".")[2] for key in gone))
        session.reporter.info(f"No longer in the project: {names}. Any node that is new to the selection is run.")
    if is_test_first(context):
        tests = (key for key in last.statuses if key.startswith(("test.", "unit_test.")))
        passed = [key for key in tests if last.statuses[key] in ("pass", "warn", "reused")]
        selected |= _tests_of(session, selected, passed)
    return session.use(selected)


def _tests_of(session: Session, built: Collection[str], tests: Collection[str]) -> set[str]:
    """Those of `tests` that read what is to be built. They passed on other rows, so they must run again."""
    nodes, children = session.manifest.nodes, session.manifest.children()

    def readers(unique_id: str) -> list[str]:
        is_read_through = unique_id in built or nodes[unique_id].is_ephemeral
        return children[unique_id] if is_read_through else []

    return set(reachable(built, readers)) & set(tests)


def without_appending_twice(runner: Runner, last: LastRun) -> Callable[[Node], Result]:
    """The work of a retry."""
    context, stored = runner.context, last.stored
    if context.options.full_refresh:  # a model that is made afresh holds its rows once
        nodes = context.manifest.nodes
        stored = {key: stored[key] for key in stored.keys() & nodes if nodes[key].refuses_full_refresh}
    for key in stored.keys() & context.selected if is_test_first(context) else ():
        raise _would_append_twice(context.manifest.nodes[key], stored[key])

    def run(node: Node) -> Result:
        def finish(stopwatch: Stopwatch) -> Result:
            if stored[node.unique_id] == COMMITTING or not isinstance(node, Model):
                raise _would_append_twice(node, COMMITTING)
            scope = scope_for(context, node)
            hooks = scope.lookup("post_hooks")
            with runner.holding(node):
                for inside_transaction in (False,) if scope.connection.capabilities.has_transactions else (True, False):
                    scope.call("run_hooks", hooks, inside_transaction=inside_transaction)
                runner.after_build(node, scope)
            context.reporter.info(f"{node.name}: the last run stored its rows, so they are not added again.", node)
            return Result(node=node, status="success", message="OK, rows stored by the last run")

        return attempt(context, node, finish) if node.unique_id in stored else runner.run(node)

    return run


def _would_append_twice(node: Node, status: str) -> DataError:
    when = "while it committed" if status == COMMITTING else "after it committed"
    build = ("build", "--select", f"{node.name}+")
    return DataError(
        f"The last run stopped {when} the new rows of {node.name}, so a retry could add them twice. Look at the "
        f"table. If the rows are there, run {suggested(*build, '--exclude', node.name)}. "
        f"If not, run {suggested(*build)}."
    )
