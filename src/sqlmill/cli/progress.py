"""The live lines at the foot of a terminal: the whole run, and each node that is running."""

from __future__ import annotations

from rich import progress
from rich.text import Text

from sqlmill import events
from sqlmill.cli import wording


class Progress:
    def __init__(self, total: int) -> None:
        self._bars = progress.Progress(
            progress.TextColumn("{task.description:50}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            transient=True,
        )
        self._whole = self._bars.add_task("All nodes", total=total)
        self._running: dict[str, progress.TaskID] = {}
        self._bars.start()

    def update(self, event: events.NodeStarted | events.NodeProgress | events.NodeFinished) -> None:
        if isinstance(event, events.NodeStarted):
            name = wording.printable(wording.describe(event.node))[:50]
            self._running[event.node.unique_id] = self._bars.add_task(name, total=None)
        elif isinstance(event, events.NodeProgress):
            self._bars.update(self._running[event.node.unique_id], total=1, completed=event.fraction)
        elif event.result.node.resource_type != "operation":
            self._bars.advance(self._whole)
            if (task := self._running.pop(event.result.node.unique_id, None)) is not None:
                self._bars.remove_task(task)

    def print(self, text: str) -> None:
        self._bars.console.print(Text.from_ansi(text), soft_wrap=True)

    def close(self) -> None:
        self._bars.stop()
