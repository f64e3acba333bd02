"""The last parse, kept whole, for the commonest case: nothing has changed but the SQL inside some models.

It is taken only if a fresh parse would give the same nodes but for their text. Any doubt means a fresh parse, which
also reports any mistake.
"""

from __future__ import annotations

import dataclasses
import hashlib
import io
import pickle
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import astuple, replace

from sqlmill.context.settings_scope import Reads
from sqlmill.errors import SqlmillError
from sqlmill.events import Event, Listener, Note, Output
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import GenericTest, Json, Model, Node
from sqlmill.parse.cache import Cache, CacheFile, digest
from sqlmill.parse.diagnostics import Diagnostics
from sqlmill.parse.discovery import File, Files
from sqlmill.parse.file_nodes import FileNodes, trimmed
from sqlmill.parse.inputs import Inputs
from sqlmill.parse.parse_context import ParseContext
from sqlmill.parse.renders import UncachedRender, ValuesRead, are_unchanged, values_read
from sqlmill.workspace.diagnostics import Diagnostic
from sqlmill.workspace.workspace import Workspace


class _Stored(NamedTuple):
    manifest: Manifest
    diagnostics: list[Diagnostic]
    values_read: ValuesRead
    uncached: list[UncachedRender]
    names_depend_on_code: bool


def _rebuilt(kind: type[Node], values: tuple[object, ...]) -> Node:
    fields: Json = dict(zip(kind.__struct_fields__, values, strict=True))
    return kind(**fields)


def _pickled(last: _Stored) -> bytes:
    """Without their fields' names, the numerous nodes take a third less time."""
    content = io.BytesIO()
    pickler = pickle.Pickler(content, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys((Model, GenericTest), lambda node: (_rebuilt, (type(node), astuple(node))))
    pickler.dump(last)
    return content.getvalue()


def watched(workspace: Workspace, listeners: Iterable[Listener]) -> tuple[Workspace, list[Event]]:
    """A copy that reports to these listeners, and a list that gets what its templates log and print."""
    messages: list[Event] = []

    def collect(event: Event) -> None:
        if isinstance(event, Output) or (isinstance(event, Note) and event.level != "debug"):
            messages.append(event)

    reporter = workspace.reporter.without_listeners()
    reporter.listeners += [*listeners, collect]
    invocation = dataclasses.replace(workspace.invocation, reporter=reporter)
    return dataclasses.replace(workspace, invocation=invocation), messages


class LastParse:
    def __init__(self, workspace: Workspace, files: Iterable[Files], cache: Cache, renders: CacheFile) -> None:
        """`renders` is emptied when a setting's value or a macro changes, and so is this.

        Any edit to a dbt_project.yml empties this too: `unrendered_config` and diagnostics follow how it is written.
        """
        self._file = cache.file("manifest", renders.stamp.hex(), *(each.text for each in workspace.packages.values()))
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
                    with suppress(OSError), file.project.files.open(file.full_path) as content:
                        parts.append(hashlib.file_digest(content, "sha256").hexdigest())
        return digest(*parts)

    def keep(self, parsing: ParseContext, diagnostics: list[Diagnostic]) -> None:
        """After a fresh parse that had no errors."""
        # A file that was saved meanwhile may have been read in either state.
        if parsing.reads.is_repeatable and self._key == self._digest_of_files():
            read, uncached = values_read(self._workspace, parsing.reads), parsing.renders.uncached
            last = _Stored(parsing.manifest, diagnostics, read, uncached, parsing.naming.has_read_code)
            self._file.put(self._key, _pickled(last))

    def recall(self, reads: Reads) -> tuple[Manifest, list[Diagnostic]] | None:
        if (stored := self._file.get(self._key)) is None:
            return None
        last: _Stored = pickle.loads(stored)
        nodes = [
            *last.manifest.nodes.values(),
            *last.manifest.orphans.values(),
            *(node for same in last.manifest.disabled.values() for node in same),
        ]
        workspace, messages = watched(self._workspace, [])
        parsing = ParseContext(workspace, self._renders, reads, Diagnostics())
        try:
            is_current = (
                are_unchanged(workspace, last.values_read, reads)
                and all(map(parsing.renders.gives_the_same, last.uncached))
                and all(self._update(parsing, node, last) for node in nodes if isinstance(node, Model))
            )
        except SqlmillError:
            return None
        if messages or not is_current:
            return None
        self._renders.keep_unused = sys.maxsize  # the next fresh parse will want them
        return last.manifest, last.diagnostics

    def _update(self, parsing: ParseContext, model: Model, last: _Stored) -> bool:
        """Give a model the text that its file has now, if that changes nothing else."""
        if model.language != "sql":
            return True
        file = File(self._workspace.packages[model.package_name], ".", model.original_file_path)
        code, lines_above = trimmed(file.read())
        if lines_above != last.manifest.first_lines.get(model.unique_id, 1) - 1:
            return False
        if code == model.raw_code:
            return True
        if last.names_depend_on_code or model.unique_id in last.manifest.relation_configs:
            return False
        if any(each.node == model.unique_id for each in last.diagnostics):  # its line may have moved
            return False
        nodes = FileNodes(parsing, {})
        (before, old_calls), (after, calls) = nodes.with_code(model, model.raw_code), nodes.with_code(model, code)
        revised = replace(model, raw_code=code, checksum=after.checksum)
        if not (code and before.raw_code) or repr(calls) != repr(old_calls):
            return False
        inputs = Inputs(self._workspace, self._renders, parsing.reads)
        if inputs.mentioned_by(revised) != inputs.mentioned_by(model):
            return False
        model.raw_code, model.checksum = revised.raw_code, revised.checksum
        return True
