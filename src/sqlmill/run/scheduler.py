"""Runs nodes on threads as their parents finish, longest chain first."""

from __future__ import annotations

import heapq
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from sqlmill.context.run_context import RunContext
from sqlmill.events import Listener, NodeFinished, NodeStarted
from sqlmill.graph.nodes import Node
from sqlmill.graph.results import Result
from sqlmill.graph.walking import reachable
from sqlmill.run.order import Edges, priorities, with_waits
from sqlmill.run.test_groups import Group, TestGroups


class Scheduler:
    def __init__(
        self,
        context: RunContext,
        children: Edges,
        selected: Collection[str],
        work: Callable[[Node], Result],
        last_seconds: Mapping[str, float],
        steps: Mapping[str, Node] = {},
        emit: Listener | None = None,
        builds: bool = True,
        combines_tests: bool = False,
    ) -> None:
        """A node that is not selected takes no time, but still passes on order and failure.

        `steps` are run as nodes are, and are not in the manifest. `emit` gets the events in place of the reporter.
        If the work `builds`, a node also waits for the tables that it names, but is not skipped when one fails.
        If it `combines_tests`, those of one group that are ready wait for the first, which may do their work too.
        """
        self._dependents = children
        if builds:
            children = with_waits(context, children, selected, steps)
        # What comes only before the selected nodes cannot affect their order.
        children = {key: children[key] for key in reachable(selected, children.__getitem__)}
        self._context, self._children, self._selected, self._work = context, children, selected, work
        self._nodes, self._emit = {**context.manifest.nodes, **steps}, emit or context.reporter.emit
        self._priorities = priorities(self._nodes, children, last_seconds, selected)
        self._waiting = dict.fromkeys(children, 0)
        for found in children.values():
            for child in found:
                self._waiting[child] += 1
        self._ready: list[tuple[float, str]] = []
        self._group_of = TestGroups(context).group_of if combines_tests else lambda node: None
        self._leaders: dict[Group, tuple[float, str]] = {}  # the first test of each group, until it starts
        self._led: dict[str, Group] = {}
        self._blockers: dict[str, Node] = {}
        self._changed = threading.Condition(threading.Lock())
        self._started = self._running = 0
        self._stopped_because: str | None = None
        self._crash: BaseException | None = None
        self.results: list[Result] = []
        self.was_interrupted = False

    def stop(self, reason: str) -> None:
        self._stopped_because = self._stopped_because or reason

    def run(self) -> list[Result]:
        self._release([unique_id for unique_id, count in self._waiting.items() if not count])
        most = min(self._context.engine.target.threads, len(self._selected))
        done, started, ended = threading.Semaphore(0), 0, 0
        with self._stopping_on_signals():
            while ended < started or started < min(most, 1):
                # Threads help only to wait for the database, and slow down work that is all Jinja.
                while started < (most if self._context.database.is_in_use else 1):
                    started += 1
                    name = f"Thread-{started} (worker)"
                    threading.Thread(target=self._serve, args=[done], name=name, daemon=True).start()
                ended += done.acquire(timeout=0.1)
                if self._stopped_because and ended < started:
                    # Again and again, since a statement may have been on its way out the last time.
                    self._context.database.cancel()
        self._context.database.cancelled = False
        if self._crash:
            raise self._crash
        return self.results

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """The first signal winds the run down, so that its results are recorded. A second does not wait."""

        def handle(number: int, frame: object) -> None:
            if self.was_interrupted:
                raise KeyboardInterrupt
            self.was_interrupted = True
            self.stop("Skipped, as the run was interrupted.")

        is_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _serve(self, done: threading.Semaphore) -> None:
        try:
            while taken := self._take():
                node, index = taken
                result = self._result(node, index)
                self._emit(NodeFinished(result, index, len(self._selected)))
                self._finish(result)
        except BaseException as error:
            with self._changed:
                self._crash = error
                self.stop("Skipped, as sqlmill failed.")
                self._changed.notify_all()
        finally:
            done.release()

    def _take(self) -> tuple[Node, int] | None:
        with self._changed:
            while not self._ready and self._running and not self._crash:
                self._changed.wait()
            if not self._ready or self._crash:
                self._changed.notify_all()
                return None
            self._started += 1
            self._running += 1
            unique_id = heapq.heappop(self._ready)[1]
            if unique_id in self._led:
                del self._leaders[self._led.pop(unique_id)]
            return self._nodes[unique_id], self._started

    def _result(self, node: Node, index: int) -> Result:
        if blocker := self._blockers.get(node.unique_id):
            kind = blocker.resource_type.replace("_", " ")
            return Result(
                node=node,
                status="skipped",
                message=f"Skipped, as the {kind} {blocker.name} failed.",
                blocked_by=blocker,
            )
        if self._stopped_because:
            return Result(node=node, status="skipped", message=self._stopped_because)
        self._emit(NodeStarted(node, index, len(self._selected)))
        return self._work(node)

    def _finish(self, result: Result) -> None:
        node = result.node
        with self._changed:
            self._running -= 1
            self.results.append(result)
            if (result.failed or result.error) and not result.was_cancelled:
                if self._context.workspace.flag("fail_fast", False):
                    self.stop(f"Skipped, as {node.name} failed and --fail-fast is on.")
                if node.config.get("on_error") != "continue":
                    self._blockers[node.unique_id] = node
            for follower in self._context.followers.pop(node.unique_id, ()):
                heapq.heappush(self._ready, self._place(follower))
            self._release(self._freed_by(node.unique_id))
            self._changed.notify(max(0, len(self._ready) - 1))

    def _freed_by(self, unique_id: str) -> list[str]:
        freed, blocker = [], self._blockers.get(unique_id)
        if blocker:
            for child in self._dependents[unique_id]:
                self._blockers.setdefault(child, blocker)
        for child in self._children[unique_id]:
            self._waiting[child] -= 1
            if not self._waiting[child]:
                freed.append(child)
        return freed

    def _release(self, unique_ids: list[str]) -> None:
        for unique_id in unique_ids:
            if unique_id not in self._selected:
                unique_ids += self._freed_by(unique_id)
        for place in sorted(self._place(unique_id) for unique_id in unique_ids if unique_id in self._selected):
            if not self._follows(place):
                heapq.heappush(self._ready, place)

    def _place(self, unique_id: str) -> tuple[float, str]:
        return -self._priorities[unique_id], unique_id

    def _follows(self, place: tuple[float, str]) -> bool:
        """A test waits only for one that would start before it anyway, so a single thread keeps its order."""
        unique_id = place[1]
        if unique_id in self._blockers or (group := self._group_of(self._nodes[unique_id])) is None:
            return False
        leader = self._leaders.setdefault(group, place)
        if leader == place:
            self._led[unique_id] = group
        elif leader < place:
            self._context.followers.setdefault(leader[1], []).append(unique_id)
        return leader < place
