"""Doing one node's work so that whatever happens becomes its result."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from sqlmill.context.run_context import RunContext
from sqlmill.errors import Cancelled, DatabaseError, SqlmillError
from sqlmill.events import Note
from sqlmill.graph.nodes import Code, Node
from sqlmill.graph.results import Result, Timing, now
from sqlmill.run.compiler import EphemeralError


class Stopwatch:
    def __init__(self) -> None:
        self.timing: list[Timing] = []
        self._since = now()

    def lap(self, name: str) -> None:
        started, self._since = self._since, now()
        self.timing.append(Timing(name, started, self._since))


def attempt(context: RunContext, node: Node, work: Callable[[Stopwatch], Result]) -> Result:
    started, stopwatch = time.perf_counter(), Stopwatch()
    context.database.take_jobs()  # those that made schemas are no node's
    try:
        result = work(stopwatch)
        context.database.finish_work(succeeded=True)
    except Exception as error:
        context.database.finish_work(succeeded=False)
        result = failure(context, node, error)
    if not stopwatch.timing:
        stopwatch.lap("compile")
    stopwatch.lap("execute")
    result.node = context.outputs.added_to(result.node)
    result.add_jobs(context.database.take_jobs())
    result.timing, result.thread_id = stopwatch.timing, threading.current_thread().name
    result.execution_time = time.perf_counter() - started
    return result


def _is_from_database(error: Exception, node: Node) -> bool:
    """A Python model holds the driver itself, and so gets the driver's own errors."""
    return isinstance(error, DatabaseError) or (isinstance(node, Code) and node.language == "python")


def failure(context: RunContext, node: Node, error: Exception) -> Result:
    status = "runtime error" if node.resource_type == "source" else "error"
    if context.database.cancelled and _is_from_database(error, node):  # each has its own words for a cancellation
        error = Cancelled(f"The {node.resource_type.replace('_', ' ')} {node.name} was cancelled before it finished.")
        return Result(node=node, status=status, message=error.message, error=error)
    if not isinstance(error, SqlmillError):
        import traceback

        context.reporter.emit(Note("debug", traceback.format_exc(), node=node))
        error = SqlmillError(f"{type(error).__name__}: {error}")
    if isinstance(error, DatabaseError) and isinstance(node, Code):
        from sqlmill.run.source_lines import locate_database_error
        from sqlmill.run.unbuilt_parents import explain_unbuilt_parents

        locate_database_error(context.workspace, error, context.outputs.added_to(node))
        explain_unbuilt_parents(context, error, node)
    if error.path is None:
        error.line = None
        context.workspace.locate(error, node)
    error.message = context.reporter.mask(error.message)
    if isinstance(error, EphemeralError):
        status = "skipped"
    message = f"{error.kind} in {node.resource_type} {node.name}\n{error}"
    return Result(node=node, status=status, message=message, error=error)
