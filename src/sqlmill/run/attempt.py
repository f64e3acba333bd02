"""Doing one node's work so that whatever happens becomes its result."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.events import Note
from sqlmill.graph.nodes import Code, Node
from sqlmill.graph.results import Result, Timing, now
from sqlmill.run.compiler import EphemeralError
from sqlmill.workspace.invocation import Invocation


class Stopwatch:
    def __init__(self) -> None:
        self.timing: list[Timing] = []
        self._since = now()

    def lap(self, name: str) -> None:
        started, self._since = self._since, now()
        self.timing.append(Timing(name, started, self._since))


def attempt(invocation: Invocation, node: Node, work: Callable[[Stopwatch], Result]) -> Result:
    started, stopwatch = time.perf_counter(), Stopwatch()
    try:
        result = work(stopwatch)
        invocation.database.finish_work(succeeded=True)
    except Exception as error:
        invocation.database.finish_work(succeeded=False)
        result = failure(invocation, node, error)
    if not stopwatch.timing:
        stopwatch.lap("compile")
    stopwatch.lap("execute")
    result.timing, result.thread_id = stopwatch.timing, threading.current_thread().name
    result.execution_time = time.perf_counter() - started
    return result


def failure(invocation: Invocation, node: Node, error: Exception) -> Result:
    if not isinstance(error, SqlmillError):
        import traceback

        invocation.reporter.emit(Note("debug", traceback.format_exc(), node=node))
        error = SqlmillError(f"{type(error).__name__}: {error}")
    if isinstance(error, DatabaseError) and isinstance(node, Code):
        from sqlmill.run.source_lines import locate_database_error

        locate_database_error(invocation, error, node)
    if error.path is None:
        error.line = None
        invocation.locate(error, node)
    error.message = invocation.reporter.mask(error.message)
    status = (
        "skipped"
        if isinstance(error, EphemeralError)
        else "runtime error"
        if node.resource_type == "source"
        else "error"
    )
    message = f"{error.kind} in {node.resource_type} {node.name}\n{error}"
    return Result(node=node, status=status, message=message, error=error)
