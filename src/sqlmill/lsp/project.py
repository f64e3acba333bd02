"""A project that is open in the editor: when it is parsed, and in what order it is checked.

The event loop does all analysis, in short turns with requests between them. Whole parses run in a thread, and each
makes a new `LiveCheck`, so the two share nothing that changes.
"""

from __future__ import annotations

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path

from msgspec.structs import replace

from sqlmill.errors import SqlmillError
from sqlmill.files import FileSource
from sqlmill.lsp.disk import ONLY_SAVED, Stamps, is_parsed, stamps_of
from sqlmill.lsp.garbage import AT_MOST, WHEN_IDLE, Collector
from sqlmill.lsp.live_check import Found, LiveCheck, found_of
from sqlmill.lsp.loading import Stored, load
from sqlmill.project.options import Options, Process
from sqlmill.sql.analysis.remembering import Remembered

# In seconds.
_TURN, _BETWEEN_TURNS = 0.008, 0.002
_AFTER_EDIT = 0.005  # a request for completions often comes right behind an edit, and goes first
_TYPING_PAUSE = 0.6  # longer than that between two keys, so that a burst of them causes one whole parse
_SHORT_PAUSE = 0.1  # after a file is opened or closed
_BETWEEN_LOOKS, _IDLE = 1.0, 3.0
_log = logging.getLogger(__name__)


class Project:
    def __init__(
        self,
        root: Path,
        options: Options,
        publish: Callable[[Project, str, list[Found]], None],
        tell: Callable[[str], None],
        collector: Collector,
    ) -> None:
        """`publish` is given a path and all of its problems. `tell` is given what keeps the project from loading."""
        self.root, self.options = root, replace(options, project_dir=root)
        self.sets_folder = not options.project_dir  # whether a command would be run from the project's folder
        self._publish, self._tell, self._collector = publish, tell, collector
        self.live: LiveCheck | None = None
        self._failure: Found | None = None  # a mistake in the settings. `live` is from before it, or has a stand-in.
        self._texts: dict[Path, str] = {}  # of the open files, with the last edited at the end
        self._known: dict[Path, str] = {}  # those that `live` was given
        self._as_saved: set[Path] = set()  # those that have not been edited
        self._edited: dict[Path, None] = {}
        self._deleted: set[Path] = set()  # those that have gone from the disk since they were last edited
        self._outdated: dict[str, Path] = {}  # only the next whole parse takes up their text
        self._meanwhile: dict[str, list[Found] | None] = {}  # the problems of those, as far as they can be told
        self._owed: set[str] = set()  # the editor gets these even if their problems are the same
        self._published: dict[str, list[Found]] = {}
        self._package_folders: dict[Path, str] = {}  # by real path: how the paths of its files start
        self._stored: Stored = {}
        self._memory: dict[str, Remembered] = {}
        self._stamps: Stamps = {}
        self._last_edit = 0.0
        self._parse_due: float | None = 0
        self._parsing, self._checking = _task(self._parse()), _task(self._check())
        self._watching = _task(self._watch())

    def files(self) -> FileSource:
        return FileSource(self._present_texts())

    def _present_texts(self) -> dict[Path, str]:
        return {path: text for path, text in self._texts.items() if path not in self._deleted}

    def shown(self, path: Path) -> str:
        """A file's path as messages show it. A package may be a link to the folder that the editor has open."""
        for folder, shown_root in self._package_folders.items():
            if path.is_relative_to(folder):
                return shown_root + path.relative_to(folder).as_posix()
        return Path(os.path.relpath(path, self.root)).as_posix()

    def open(self, path: Path, text: str) -> None:
        self.edit(path, text)
        if _is_on_disk(path, text):
            self._as_saved.add(path)
            self._edited.pop(path, None)

    def edit(self, path: Path, text: str) -> None:
        self._texts.pop(path, None)
        self._texts[path], self._last_edit = text, time.monotonic()
        self._as_saved.discard(path)
        self._deleted.discard(path)
        self._owed.add(self.shown(path))
        self._edited[path] = None
        self._check_again()

    def close(self, path: Path) -> None:
        self._edited.pop(path, None)
        self._outdated.pop(self.shown(path), None)
        self._deleted.discard(path)
        self._texts.pop(path, None)
        known = self._known.pop(path, None)
        if not self._parsing.done() or (known is not None and not _is_on_disk(path, known)):
            self._parse_in(_SHORT_PAUSE)

    def set_stored(self, stored: Stored) -> None:
        self._stored = stored
        self._parse_in(0)

    async def current(self, path: Path | None = None) -> LiveCheck | None:
        """With every edit of a node's SQL, and of the file at `path`. Other edits may be waiting for a parse."""
        while self.live is None and not self._parsing.done():
            await asyncio.wait([self._parsing], timeout=_SHORT_PAUSE)
        self._take_edits()
        if path in self._outdated.values():
            await self._finish_parsing()
        return None if path in self._outdated.values() else self.live

    async def _finish_parsing(self) -> None:
        while not self._parsing.done():
            self._parse_due = self._parse_due and 0  # at once, if one is due
            await asyncio.wait([self._parsing])
            self._take_edits()

    async def parsed(self, needs_target: bool = True) -> LiveCheck:
        """With every edit, and every change on disk. Raises what keeps the project from loading."""
        await self._look_at_disk()
        self._take_edits()
        await self._finish_parsing()
        live, failure = self.live, self._failure
        if failure and (needs_target or not (live and failure == _profile_mistake(live))):
            raise SqlmillError(str(failure.problem))
        assert live
        return live

    async def checked(self) -> LiveCheck:
        """Once all of the project's problems have been published."""
        while True:
            live = await self.parsed(needs_target=False)
            if self._checking.done():
                return live
            await asyncio.wait([self._checking])

    def _take_edits(self) -> None:
        if not (live := self.live):
            if self._edited and self._failure:
                self._parse_in(_TYPING_PAUSE)
            return
        while self._edited:
            path = self._edited.popitem()[0]
            if live.one_file.takes(shown := self.shown(path)):
                self._known[path] = self._texts[path]
                is_final = live.edit(shown, FileSource(self._known))
                if not is_final or self._parse_due:
                    self._parse_in(_TYPING_PAUSE)
            elif is_parsed(shown, live.context.workspace):
                is_new = not (shown in self._outdated or path in self._known or str(path) in self._stamps)
                self._outdated[shown] = path
                self._meanwhile.pop(shown, None)
                self._parse_in(_SHORT_PAUSE if is_new else _TYPING_PAUSE)

    def _parse_in(self, seconds: float) -> None:
        self._parse_due = time.monotonic() + seconds
        if self._parsing.done():
            self._parsing = _task(self._parse())

    async def _parse(self) -> None:
        while self._parse_due is not None:
            if (wait := self._parse_due - time.monotonic()) > 0:
                await asyncio.sleep(min(wait, _SHORT_PAUSE))
                continue
            if self.live:
                self._collector.collect_if_grown(AT_MOST)
            self._parse_due, texts, started = None, self._present_texts(), time.time_ns()
            old = self.live
            try:
                # With nothing to answer from yet, a thread would only keep the parse from forking its helpers.
                is_alone = old is None and threading.active_count() == 1
                live = self._load(texts) if is_alone else await asyncio.to_thread(self._load, texts)
            except SqlmillError as error:
                self._set_failure(found_of(error))
            except Exception as fault:
                _log.exception("The project could not be loaded.")
                message = f"This is a fault in sqlmill: {type(fault).__name__}. The server's log has more."
                self._set_failure(found_of(SqlmillError(message)))
            else:
                self._take_parse(live, texts)
            self._check_again()
            await self._note_stamps(started)
            if old and old is not self.live:
                await _in_turns(old.freeing())

    def _load(self, texts: dict[Path, str]) -> LiveCheck:
        # A pause of the collector would also keep, for good, the garbage of the keys that are typed meanwhile.
        options = replace(self.options, process=Process()) if self.live else self.options
        live = load(options, FileSource(texts), self._stored, self._memory)
        # So that the next completion does not wait for these.
        if self.live and texts and (node := live.code_in(self.shown(next(reversed(texts))))):
            live.analyse(node.parents)
        return live

    def _take_parse(self, live: LiveCheck, texts: dict[Path, str]) -> None:
        self.live, self._known, self._outdated, self._meanwhile = live, texts, {}, {}
        since = (path for path, text in self._present_texts().items() if texts.get(path) != text)
        self._edited = dict.fromkeys(path for path in since if path not in self._as_saved)
        live.changed = dict.fromkeys(self._published) | live.changed
        folders = {each.root.resolve(): each.shown_root for each in live.context.workspace.packages.values()}
        self._package_folders = {
            folder: shown for folder, shown in folders.items() if not self.root.is_relative_to(folder)
        }
        self._set_failure(_profile_mistake(live))

    def _set_failure(self, failure: Found | None) -> None:
        before, self._failure = self._failure, failure
        if self.live is None:
            self._edited.clear()
        if failure and before != failure and (self.live is None or failure == _profile_mistake(self.live)):
            self._tell(str(failure.problem))
        if failure:
            self._meanwhile[failure.problem.path] = [failure]
        for found in filter(None, (before, failure)):
            self._send(found.problem.path)

    def _check_again(self) -> None:
        self._checking.cancel()
        self._checking = _task(self._check())

    async def _check(self) -> None:
        await asyncio.sleep(_AFTER_EDIT)
        self._take_edits()
        while live := self.live:
            await _in_turns(self._steps(live))
            if not live.is_semantic_stale:
                return
            await asyncio.sleep(_TYPING_PAUSE)
            live.set_semantic_report(await asyncio.to_thread(live.semantic_report))
            live.is_semantic_stale = False

    def _steps(self, live: LiveCheck) -> Iterator[None]:
        """The open files come first, and the rest in the order in which changes reached them."""
        opened = [self.shown(path) for path in reversed(self._texts)]
        paths = opened or list(live.changed)
        while paths:
            for path in paths:
                # Their nodes may be the whole project, so what is known already is sent first.
                has_many = path in opened and len(live.nodes_in(path)) > 1
                if path in self._outdated or (has_many and live.found_by_parsing(path)):
                    self._send(path)
                yield from live.checking(path)
                self._send(path)
                yield
            paths = [path for path in opened if path in live.changed] or list(live.changed)

    def found_in(self, path: str) -> list[Found] | None:
        """None if only the next whole parse can tell."""
        if self.live and path in self._outdated:
            if path not in self._meanwhile:
                self._meanwhile[path] = self.live.found_in_edited(path, self.files())
            return self._meanwhile[path]
        is_unread = path.endswith(ONLY_SAVED) and self.root / path in self._texts
        if self.live and is_unread and (found := self.live.found_in_edited(path, self.files())):
            return found
        found = self.live.found_in(path) if self.live else []
        return [self._failure, *found] if self._failure and self._failure.problem.path == path else found

    def _send(self, path: str) -> None:
        found = self.found_in(path)
        if found is not None and (path in self._owed or found != self._published.get(path, [])):
            self._owed.discard(path)
            self._published.pop(path, None)
            self._published |= {path: found} if found else {}
            self._publish(self, path, found)

    async def _watch(self) -> None:
        while True:
            started = time.monotonic()
            await self._look_at_disk()
            now = time.monotonic()
            if self.live and self._checking.done() and self._parsing.done() and now > self._last_edit + _IDLE:
                self._collector.collect_if_grown(WHEN_IDLE)
            await asyncio.sleep(max(_BETWEEN_LOOKS, min(10.0, 20 * (now - started))))

    async def _new_stamps(self) -> Stamps:
        return await asyncio.to_thread(
            stamps_of, self.root, self.options, self.live.context.workspace if self.live else None
        )

    async def _note_stamps(self, parsed_from: int) -> None:
        """After a parse. It may have missed what changed while it ran."""
        stamps, now = await self._new_stamps(), time.time_ns()
        written = [path for path, stamp in stamps.items() if parsed_from <= stamp[0] <= now]
        self._take_stamps(stamps, [*written, *(self._stamps.keys() - stamps.keys())])

    async def _look_at_disk(self) -> None:
        if self._parsing.done():
            before, stamps = self._stamps, await self._new_stamps()
            if before is self._stamps:
                self._take_stamps(stamps, [path for path in before | stamps if before.get(path) != stamps.get(path)])

    def _take_stamps(self, stamps: Stamps, changed: list[str]) -> None:
        self._stamps = stamps
        # An editor keeps a file open that git or a rename has removed, and that is no longer part of the project.
        gone = {path for path in self._texts if str(path) in changed and not path.exists()}
        self._deleted = {path for path in self._deleted if not path.exists()} | gone
        covered = {str(path) for path in self._known.keys() - gone if not path.name.endswith(ONLY_SAVED)}
        if not covered.issuperset(changed):
            self._parse_in(0)


async def _in_turns(steps: Iterator[None]) -> None:
    turn_ends = time.monotonic() + _TURN
    for _ in steps:
        if time.monotonic() > turn_ends:
            await asyncio.sleep(_BETWEEN_TURNS)
            turn_ends = time.monotonic() + _TURN


def _profile_mistake(live: LiveCheck) -> Found | None:
    if not live.stand_in:
        return None
    reason = live.stand_in.reason
    meanwhile = "SQL is checked with a made-up target" if live.stand_in.has_right_type else "SQL is not checked"
    message = f"{live.context.reporter.mask(reason.message)}\nUntil the profile loads, {meanwhile}."
    return found_of(SqlmillError(message, reason.path, reason.line))


def _is_on_disk(path: Path, text: str) -> bool:
    try:
        return FileSource({path: text}).read_text(path, "") == FileSource().read_text(path, "")
    except SqlmillError:
        return False


def _task(work: Coroutine[object, object, None]) -> asyncio.Task[None]:
    def log_fault(done: asyncio.Task[None]) -> None:
        if not done.cancelled() and (fault := done.exception()):
            _log.error("This is a fault in sqlmill.", exc_info=fault)

    task = asyncio.create_task(work)
    task.add_done_callback(log_fault)
    return task
