"""The last parse, kept whole, for the commonest case: nothing has changed but the SQL inside some models.

It is taken only if a fresh parse would give the same nodes but for their text. Any doubt means a fresh parse, which
also reports any mistake.
"""

from __future__ import annotations

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from sqlmill.context.settings_scope import Reads
from sqlmill.errors import SqlmillError
from sqlmill.events import Event, Listener, Note, Output, Reporter
from sqlmill.files import read_text
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import GenericTest, Model, Node
from sqlmill.parse.builder import Builder
from sqlmill.parse.cache import Cache, Shelf, digest
from sqlmill.parse.discovery import Files
from sqlmill.parse.file_nodes import FileNodes, trimmed
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.renders import Surroundings, Unrepeatable, still_hold, surroundings
from sqlmill.workspace.workspace import Workspace

# How the names begin of events that an edit to a model may end: those of templates, and of its file's encoding.
_NOT_REPEATED = ("Jinja", "EncodingGuessed")


class _Kept(NamedTuple):
    manifest: Manifest
    notes: list[Note]
    surroundings: Surroundings
    unrepeatable: list[Unrepeatable]
    names_depend_on_code: bool


def _rebuilt(kind: type[Node], values: tuple[Any, ...]) -> Node:
    return kind(**dict(zip(kind.__struct_fields__, values, strict=True)))


def _pickled(kept: _Kept) -> bytes:
    """Without their fields' names, the numerous nodes take a third less time."""
    content = io.BytesIO()
    pickler = pickle.Pickler(content, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys((Model, GenericTest), lambda node: (_rebuilt, (type(node), astuple(node))))
    pickler.dump(kept)
    return content.getvalue()


def _is_message(event: Event) -> bool:
    return isinstance(event, Output) or (isinstance(event, Note) and event.level != "debug")


@contextmanager
def _listening(reporter: Reporter, others: Iterable[Listener]) -> Iterator[list[Event]]:
    """Yields the messages sent meanwhile, which of the reporter's own listeners only `others` hear."""
    usual, messages = reporter.listeners, []
    reporter.listeners = [*others, lambda event: messages.append(event) if _is_message(event) else None]
    try:
        yield messages
    finally:
        reporter.listeners = usual


class LastParse:
    def __init__(self, workspace: Workspace, files: Iterable[Files], cache: Cache, renders: Shelf) -> None:
        """`renders` is emptied when a setting or a macro changes, and so is this."""
        flags = [workspace.flag(name, None) for name in ("warn_error", "warn_error_options")]
        self._shelf = cache.shelf("manifest", renders.stamp.hex(), repr(flags))
        self._workspace, self._files, self._renders = workspace, list(files), renders
        self._key = self._digest_of_files()

    def _digest_of_files(self) -> bytes:
        """The name of every file, and the content of all but SQL models and macros."""
        parts = [str(files.project.root) for files in self._files]
        for files in self._files:
            named_only = files.only_models() | {file.original_path for file in files.macros}
            for file in files.all_read():
                parts.append(file.shown)
                if file.original_path not in named_only:
                    with suppress(OSError), open(file.full_path, "rb") as content:
                        parts.append(hashlib.file_digest(content, "sha256").hexdigest())
        return digest(*parts)

    @contextmanager
    def keeping(self, builder: Builder) -> Iterator[None]:
        """Around a fresh parse."""
        workspace = self._workspace
        reads = builder.reads
        with _listening(workspace.reporter, workspace.reporter.listeners) as messages:
            yield
        notes = [each for each in messages if isinstance(each, Note) and not each.name.startswith(_NOT_REPEATED)]
        # A file that was saved meanwhile may have been read in either state.
        if reads.is_repeatable and len(notes) == len(messages) and self._key == self._digest_of_files():
            read, unrepeatable = surroundings(workspace, reads), builder.renders.unrepeatable
            kept = _Kept(workspace.manifest, notes, read, unrepeatable, builder.naming.has_read_code)
            self._shelf.put(self._key, _pickled(kept))

    def recall(self, reads: Reads) -> Manifest | None:
        """If it gives a manifest, it has repeated that parse's warnings."""
        workspace = self._workspace
        if (stored := self._shelf.get(self._key)) is None:
            return None
        kept: _Kept = pickle.loads(stored)
        nodes = [*kept.manifest.listed().values(), *(node for same in kept.manifest.disabled.values() for node in same)]
        builder = Builder(workspace, self._renders, reads)
        with _listening(workspace.reporter, []) as messages:
            try:
                is_current = (
                    still_hold(workspace, kept.surroundings, reads)
                    and all(map(builder.renders.gives_the_same, kept.unrepeatable))
                    and all(self._update(builder, node, kept) for node in nodes if isinstance(node, Model))
                )
            except SqlmillError:
                return None
        if messages or not is_current:
            return None
        for note in kept.notes:
            workspace.reporter.emit(note)
        self._renders.keep_unused = sys.maxsize  # the next fresh parse will want them
        return kept.manifest

    def _update(self, builder: Builder, model: Model, kept: _Kept) -> bool:
        """Give a model the text that its file has now, if that changes nothing else."""
        if model.language != "sql":
            return True
        path = os.path.join(self._workspace.packages[model.package_name].root, model.original_file_path)
        guesses: dict[str, str] = {}  # a fresh parse warns of them
        code, lines_above = trimmed(read_text(path, path, guesses))
        if guesses or lines_above != kept.manifest.first_lines.get(model.unique_id, 1) - 1:
            return False
        if code == model.raw_code:
            return True
        if kept.names_depend_on_code or model.unique_id in kept.manifest.relation_configs:
            return False
        nodes = FileNodes(builder, {})
        (before, old_calls), (after, calls) = nodes.with_code(model, model.raw_code), nodes.with_code(model, code)
        revised = replace(model, raw_code=code, checksum=after.checksum)
        if not (code and before.raw_code) or repr(calls) != repr(old_calls):
            return False
        inputs = Inputs(self._workspace, self._renders, builder.reads)
        if inputs.mentioned_by(revised) != inputs.mentioned_by(model):
            return False
        model.raw_code, model.checksum = revised.raw_code, revised.checksum
        return True
