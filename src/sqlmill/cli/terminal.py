"""Events as text: plain lines in a pipe, and colour with live progress on a terminal."""

from __future__ import annotations

import os
import sys
import time
from typing import TYPE_CHECKING

from sqlmill import events
from sqlmill.cli import wording
from sqlmill.cli.tables import terminal_width
from sqlmill.errors import WriteError
from sqlmill.events import LEVELS
from sqlmill.graph.results import Result

if TYPE_CHECKING:
    from sqlmill.cli.progress import Progress

_COLOURS = {"OK": 32, "PASS": 32, "WARN": 33, "SKIP": 33, "STOP": 33, "warn": 33}
_COLOURS |= dict.fromkeys(("NO-OP", "REUSED", "START", "debug"), 2)
_RED = 31
_MARGIN = " " * 12


def _counter(event: events.NodeStarted | events.NodeFinished) -> str:
    return f"{event.index:>{len(str(event.total))}} of {event.total}"


def write_line(text: str) -> None:
    """At once, since a person or an orchestrator follows the lines as they come."""
    try:
        sys.stdout.write(f"{text}\n")
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that this error can be told
        raise WriteError.of(error, "The standard output") from None


class Terminal:
    def __init__(self, level: str = "info", colours: bool = True, as_json: bool = False) -> None:
        self._threshold, self._as_json = LEVELS.index(level), as_json
        self._is_live = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._colours = colours and self._is_live and not os.environ.get("NO_COLOR")
        self._progress: Progress | None = None
        self._is_running = False
        self._indent = ""  # as wide as a node's counter

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Statement):
            if self._shows("debug"):
                self._line(self._paint(f"{event.sql}\n-- {event.outcome} in {event.seconds:.3f}s", "debug"))
        elif isinstance(event, events.Note):
            self._note(event)
        elif isinstance(event, events.Output):
            self._write(event.text)
        elif isinstance(event, events.NodeShown):
            if not self._as_json and self._shows("info"):
                self._line(f"{event.result.node.name}:")
            self._write(wording.shown(event.result, self._as_json, terminal_width()))
        elif isinstance(event, events.RunStarted):
            self._start(event)
        elif isinstance(event, events.RunFinished):
            self._finish(event)
        elif self._is_running and self._shows("info"):
            self._node(event)

    def close(self) -> None:
        if self._progress:
            self._progress.close()
            self._progress = None

    def _shows(self, level: str) -> bool:
        return LEVELS.index(level) >= self._threshold

    def _paint(self, text: str, tone: str) -> str:
        text = wording.printable(text)
        return f"\x1b[{_COLOURS.get(tone, _RED)}m{text}\x1b[0m" if self._colours else text

    def _write(self, text: str) -> None:
        if self._progress:
            self._progress.print(text)
        else:
            write_line(text)

    def _line(self, text: str) -> None:
        self._write(f"{time.strftime('%H:%M:%S')}  {text}" if self._is_running else text)

    def _note(self, note: events.Note) -> None:
        if not self._shows(note.level):
            return
        heading = {"warn": "Warning:", "error": "Error:"}.get(note.level)
        text = note.text if note.name == "JinjaLogInfo" else wording.printable(note.text)
        if note.name == events.INTERRUPTED:
            self.close()
            print(self._paint(text, "warn"), file=sys.stderr)
        elif heading and not self._is_running:  # kept out of what `ls` or `show` pipes to another program
            print(self._paint(heading, note.level), text, file=sys.stderr)
        else:
            self._line(f"{self._paint(heading, note.level)} {text}" if heading else text)

    def _start(self, event: events.RunStarted) -> None:
        self._is_running, self._indent = True, " " * len(f"{event.total} of {event.total}")
        if self._shows("info"):
            nodes, threads = (
                f"{n} {word}{'s' * (n != 1)}" for n, word in ((event.total, "node"), (event.threads, "thread"))
            )
            self._line(f"Running {nodes} on the target {event.target}, with {threads}.")
            if self._is_live:
                from sqlmill.cli.progress import Progress

                self._progress = Progress(event.total)

    def _node(self, event: events.Step) -> None:
        if self._progress:
            self._progress.update(event)
        if isinstance(event, events.NodeFinished):
            self._result(_counter(event), wording.describe(event.result.node), event.result)
        elif isinstance(event, events.BatchFinished):
            self._result(self._indent, wording.describe_batch(event, event.result.node), event.result)
        elif isinstance(event, events.BatchStarted) and not self._progress:
            self._line(f"{self._indent} START {wording.printable(wording.describe_batch(event, event.node))}")
        elif isinstance(event, events.NodeStarted) and not self._progress and event.node.resource_type != "test":
            self._line(f"{_counter(event)} START {wording.printable(wording.describe(event.node))}")

    def _result(self, counter: str, description: str, result: Result) -> None:
        word, text = wording.label(result), wording.printable(f"{description} {wording.detail(result)}")
        self._line(f"{counter} {self._paint(word.rjust(5), word)} {text}")

    def _finish(self, event: events.RunFinished) -> None:
        self.close()
        self._is_running, width = False, terminal_width()
        for result in event.results:
            if (level := wording.level(result)) != "info" and self._shows(level):
                heading, _, rest = wording.problem(result, width and width - len(_MARGIN)).partition("\n")
                # Airflow Cosmos finds a warning by the time before each of its first two lines.
                clock, indented = time.strftime("%H:%M:%S"), wording.printable(rest).replace("\n", f"\n{_MARGIN}")
                tone = "STOP" if result.was_cancelled else level
                self._write(f"\n{clock}  {self._paint(heading, tone)}" + f"\n{clock}    {indented}" * bool(rest))
        if self._shows("info"):
            bill, totals = wording.bill(event.results), wording.done_line(event.results)
            self._write(f"\nFinished in {event.seconds:.2f}s.{bill}\n{totals}")
