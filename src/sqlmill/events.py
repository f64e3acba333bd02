"""What a command tells its listeners while it works."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from typing import Literal

from msgspec import Struct

from sqlmill.errors import SqlmillError
from sqlmill.graph.nodes import Node
from sqlmill.graph.results import Result
from sqlmill.project.options import Options
from sqlmill.secrets import Secrets, is_distinctive

Level = Literal["debug", "info", "warn", "error"]
LEVELS = ("debug", "info", "warn", "error", "none")
# The names of the notes that stand before and after the storing of rows that a second run would add again.
COMMITTING, COMMITTED, REFUSED = "NodeCommitting", "NodeCommitted", "NodeRefused"
INTERRUPTED = "MainKeyboardInterrupt"


class Note(Struct):
    """A line for people. `name` is dbt's name for the event, where it has one."""

    level: Level
    text: str
    name: str = "Note"
    node: Node | None = None


class CommandStarted(Note, kw_only=True):
    """A command's first event."""

    invocation_id: str
    options: Options
    secrets: Secrets  # for a listener that prints nodes or rows. It is filled as the project loads.


class Output(Struct):
    """What the command was asked for, such as the lines of `ls`. It is printed even with --quiet."""

    text: str
    name: str = "PrintEvent"
    node: Node | None = None


class Statement(Struct):
    sql: str
    node: Node | None
    seconds: float
    outcome: str


class RunStarted(Struct):
    total: int
    threads: int
    target: str


class NodeStarted(Struct):
    node: Node
    index: int
    total: int


class NodeProgress(Struct):
    node: Node
    fraction: float


class BatchStarted(Struct):
    """One batch of a microbatch model. `period` is such as 2024-01-31."""

    node: Node
    period: str
    index: int
    total: int


class BatchFinished(Struct):
    result: Result  # of this batch alone
    period: str
    index: int
    total: int


class NodeFinished(Struct):
    result: Result
    index: int
    total: int


class NodeShown(Struct):
    """`show`'s rows in `result.preview`, or else the SQL that `compile` was asked for."""

    result: Result


class RunFinished(Struct):
    results: list[Result]
    seconds: float
    interrupted: bool = False


Step = NodeStarted | NodeProgress | BatchStarted | BatchFinished | NodeFinished
Event = Note | Output | Statement | RunStarted | Step | NodeShown | RunFinished
Listener = Callable[[Event], None]


class Reporter:
    """Hands events to listeners, one at a time and with secrets masked."""

    def __init__(self, listeners: Iterable[Listener] = ()) -> None:
        self.listeners = list(listeners)
        self.secrets = Secrets()
        self._lock = threading.RLock()
        self._errors: Collection[str] = ()
        self._warnings: Collection[str] = ()
        self._silenced: Collection[str] = ()

    def without_listeners(self) -> Reporter:
        """One with the same secrets and the same policy on warnings."""
        quiet = Reporter()
        quiet.secrets = self.secrets
        quiet.treat_warnings(self._errors, self._warnings, self._silenced)
        return quiet

    def keep_secret(self, values: Iterable[str]) -> None:
        """A profile's credentials."""
        self.secrets.add(filter(is_distinctive, values))

    def mask(self, text: str, in_code: bool = False) -> str:
        return self.secrets.mask_code(text) if in_code else self.secrets.mask_message(text)

    def treat_warnings(self, error: Collection[str], warn: Collection[str], silence: Collection[str]) -> None:
        self._errors, self._warnings, self._silenced = error, warn, silence

    def is_silenced(self, name: str) -> bool:
        return name in self._silenced

    def is_tolerated(self, name: str) -> bool:
        """Whether the user has asked that the named event be a warning, or silent."""
        return name in self._silenced or name in self._warnings

    def is_error(self, name: str) -> bool:
        """Whether --warn-error or its options turn the named warning into an error."""
        if self.is_tolerated(name):
            return False
        return name in self._errors or "all" in self._errors or "*" in self._errors

    def emit(self, event: Event) -> None:
        if isinstance(event, Note | Output):
            event.text = self.mask(event.text)
        elif isinstance(event, Statement):
            event.sql, event.outcome = self.mask(event.sql), self.mask(event.outcome)
        with self._lock:
            for listener in self.listeners:
                listener(event)

    def info(self, text: str, node: Node | None = None) -> None:
        self.emit(Note("info", text, node=node))

    def warn(self, name: str, text: str, node: Node | None = None) -> None:
        if self.is_error(name):
            raise SqlmillError(text)
        if not self.is_silenced(name):
            self.emit(Note("warn", text, name, node))
