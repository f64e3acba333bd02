"""target/last_run.jsonl: how far the last run got, which is what `retry` goes by.

run_results.json cannot say. It is written only when a run ends, and `compile`, `show` and `docs generate` replace it.
The journal is begun before the project is parsed and gains a line at each step, so it is true after a kill too.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sqlmill.artifacts.writing import encode
from sqlmill.commands.deps import open_without_database
from sqlmill.commands.protection import refuse_second_database_file
from sqlmill.commands.session import Outcome, Session, new_invocation, session_of
from sqlmill.errors import SqlmillError, UsageError
from sqlmill.events import COMMITTED, COMMITTING, REFUSED, Event, Listener, NodeFinished, Note
from sqlmill.files import write_atomically, writing
from sqlmill.graph.nodes import Json
from sqlmill.graph.results import FAILED
from sqlmill.jinja.environment import has_jinja
from sqlmill.project.options import Options
from sqlmill.project.project import find_project_dir
from sqlmill.workspace.invocation import Invocation, Settings

FILE = "last_run.jsonl"
RUNS = ("build", "run", "test", "seed", "snapshot", "clone", "run-operation")
PENDING = "pending"
_UNFINISHED = frozenset({*FAILED, "skipped", PENDING, COMMITTING, COMMITTED})


class LastRun(Struct, omit_defaults=True):
    """A run, together with the runs that it retried. Each line of the journal holds some of these fields."""

    args: Json = {}
    started_at: datetime | None = None
    invocation_id: str = ""
    target: str | None = None
    schema: str | None = None  # the target's, with its database
    statuses: dict[str, str] = {}  # by unique_id. Empty until the nodes are selected.
    batches: dict[str, Json] = {}  # the `batch_results` of the microbatch models that failed
    succeeded: bool = False  # it reached its end with nothing failed, hooks included
    has_bad_flags: bool = False
    done_before: set[str] = set()  # what the runs that it retries had finished

    @property
    def command(self) -> str:
        return str(self.args.get("which"))

    @property
    def unfinished(self) -> set[str]:
        return {unique_id for unique_id, status in self.statuses.items() if status in _UNFINISHED}

    @property
    def has_finished_something(self) -> bool:
        has_batches = any(each.get("successful") for each in self.batches.values())
        return self.succeeded or self.unfinished != self.statuses.keys() or has_batches

    @property
    def stored(self) -> dict[str, str]:
        """The unfinished models whose new rows are, or may be, in their tables."""
        return {unique_id: status for unique_id, status in self.statuses.items() if status in (COMMITTING, COMMITTED)}


def read_journal(folder: Path) -> LastRun | None:
    try:
        lines = (folder / FILE).read_bytes().split(b"\n")[:-1]  # a kill may cut the last one short
        fields: Json = {}
        by_node: dict[str, Json] = {"statuses": {}, "batches": {}}
        for line in lines:
            fields |= msgspec.json.decode(line, type=Json)
            for name, gathered in by_node.items():
                gathered |= fields.pop(name, {})
        return msgspec.convert(fields | by_node, LastRun)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"The record of the last run cannot be read: {error}.", str(folder / FILE)) from None


def is_going_on(folder: Path) -> bool:
    """A run holds a lock on its journal, which a kill releases too."""
    with suppress(OSError, AttributeError), (folder / FILE).open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False


def schema_of(settings: Settings) -> str:
    mask = settings.reporter.secrets.mask_field
    return ".".join(filter(None, (mask(part, settings.target_fields[part]) for part in ("database", "schema"))))


def usual_folder(options: Options) -> Path:
    """Where the journal goes if dbt_project.yml is too broken to say."""
    return find_project_dir(options.project_dir) / (options.target_path or "target")


class Journal:
    def __init__(self, invocation: Invocation, start: LastRun) -> None:
        self._invocation, self._start = invocation, start
        self._descriptor: int | None = None
        self._storing = set(start.stored)

    def begin(self, settings: Settings | None = None) -> None:
        """As soon as the target folder is known, or it is known that the run cannot start."""
        if self._descriptor is not None:
            return
        invocation = self._invocation
        is_known = settings and not has_jinja(str(settings.target_path))
        folder = settings.target_dir if settings and is_known else usual_folder(invocation.options)
        invocation.reporter.secrets.notice_copies([self._start.args.get("args"), self._start.args.get("sql")])
        args = msgspec.json.decode(
            encode((settings or invocation).arguments | self._start.args, invocation.reporter.secrets, "args")
        )
        start = replace(self._start, args=args, started_at=invocation.started_at, invocation_id=invocation.id)
        start.done_before = start.statuses.keys() - start.unfinished
        write_atomically(folder / FILE, msgspec.json.encode(start) + b"\n")
        self._path = folder / FILE
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        with suppress(OSError, AttributeError):  # not every system or file system has locks
            os.lockf(self._descriptor, os.F_TLOCK, 0)

    def plan(self, settings: Settings, unique_ids: Collection[str]) -> None:
        """A node whose rows are stored stays so, however often what follows fails."""
        statuses = dict.fromkeys(set(unique_ids) - self._storing, PENDING)
        statuses |= dict.fromkeys(self._start.unfinished - set(unique_ids), "gone")
        self._add(LastRun(target=settings.target_fields["name"], schema=schema_of(settings), statuses=statuses))
        settings.reporter.listeners.insert(0, self._follow)  # nothing is reported as done before it is recorded

    def _follow(self, event: Event) -> None:
        if isinstance(event, NodeFinished):
            key, status = event.result.node.unique_id, event.result.status
            if event.result.node.resource_type != "operation" and not (key in self._storing and status in _UNFINISHED):
                batches = event.result.failed and event.result.batch_results
                self._add(LastRun(statuses={key: status}, batches={key: batches} if batches else {}))
        elif isinstance(event, Note) and event.name == REFUSED and event.node:
            self._storing.discard(event.node.unique_id)
        elif isinstance(event, Note) and event.name in (COMMITTING, COMMITTED) and event.node:
            self._storing.add(event.node.unique_id)
            self._add(LastRun(statuses={event.node.unique_id: event.name}))

    def end(self, outcome: Outcome) -> Outcome:
        self._add(LastRun(succeeded=outcome.success))
        return outcome

    def _add(self, change: LastRun) -> None:
        assert self._descriptor is not None
        line = msgspec.json.encode(change) + b"\n"
        with writing(self._path):
            while line:
                line = line[os.write(self._descriptor, line) :]

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


@contextmanager
def recorded_session(
    command: str, options: Options | None, listener: Listener | None, start: LastRun
) -> Iterator[tuple[Session, Journal]]:
    """`start` holds the command's own arguments, and what the runs that it retries have done."""
    invocation = new_invocation(command, options, listener)
    journal = Journal(invocation, start)
    try:
        with session_of(invocation, on_settings=journal.begin) as session:
            refuse_second_database_file(session.workspace)
            try:
                yield session, journal
            except BaseException:
                # Another run may have begun its own journal since.
                if session.workspace.flag("write_json", True) and not is_going_on(session.workspace.target_dir):
                    record_if_stopped(session)
                raise
    except BaseException:
        with suppress(SqlmillError, OSError):  # the first error is the one to report
            journal.begin()
        raise
    finally:
        journal.close()


def record_if_stopped(session: Session) -> None:
    """Add the journal's run to the history if it never reached some node. Such a run writes no run_results.json."""
    from sqlmill.history.runs import COMMANDS, NodeRun, Run

    with suppress(UsageError):  # a damaged journal is for `retry` to report
        last = read_journal(session.workspace.target_dir)
        if last and (at := last.started_at) and last.command in COMMANDS and PENDING in last.statuses.values():
            statuses = last.statuses | dict.fromkeys(last.stored, "error")
            ran = {key for key, status in statuses.items() if status not in (PENDING, "gone")} - last.done_before
            results = {key: NodeRun(statuses[key], at) for key in ran}
            session.record(Run(last.invocation_id, last.command, at, 0.0, [], results, stopped=True), last.target)


def record_bad_flags(command: str, options: Options) -> None:
    """A run that was asked for, and never got as far as its project."""
    invocation = new_invocation(command, options, None)
    journal = Journal(invocation, LastRun(has_bad_flags=True))
    settings = None
    with suppress(SqlmillError):
        settings = open_without_database(invocation)
    with suppress(SqlmillError, OSError):
        journal.begin(settings)
    journal.close()
