"""The live lines at the foot of a terminal: the whole run, and each node that is running."""

from __future__ import annotations

from rich import progress
from rich.text import Text

from sqlmill import events
from sqlmill.cli import wording
from sqlmill.cli.tables import terminal_width


class Progress:
    def __init__(self, total: int) -> None:
        room = (terminal_width() or 80) - len("  100% 0:00:00")
        self._width = max(10, min(50, room * 2 // 3))
        self._bars = progress.Progress(
            progress.TextColumn(f"{{task.description:{self._width}}}", markup=False),
            progress.BarColumn(bar_width=max(1, min(24, room - self._width - 1))),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            transient=True,
        )
        self._whole = self._bars.add_task("All nodes", total=total)
        self._running: dict[str, progress.TaskID] = {}
        self._bars.start()

    def update(self, event: events.Step) -> None:
        if isinstance(event, events.NodeStarted):
            name = wording.printable(wording.describe(event.node))[: self._width]
            self._running[event.node.unique_id] = self._bars.add_task(name, total=None)
        elif isinstance(event, events.NodeProgress):
            self._bars.update(self._running[event.node.unique_id], total=1, completed=event.fraction)
        elif isinstance(event, events.BatchStarted):
            name = f"{wording.printable(event.node.name)}, batch {event.period}"[-self._width :]
            task = self._running[event.node.unique_id]
            self._bars.update(task, description=name, total=event.total, completed=event.index - 1, refresh=True)
        elif isinstance(event, events.NodeFinished) and event.result.node.resource_type != "operation":
            self._bars.advance(self._whole)
            if (ended := self._running.pop(event.result.node.unique_id, None)) is not None:
                self._bars.remove_task(ended)

    def print(self, text: str) -> None:
        self._bars.console.print(Text.from_ansi(text), soft_wrap=True)

    def close(self) -> None:
        self._bars.stop()
