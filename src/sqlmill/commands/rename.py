"""Renaming a model or a column, wherever the project names it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from sqlmill.check.analysis import start_analysing
from sqlmill.commands.check import reading_session
from sqlmill.commands.lineage import find_named
from sqlmill.commands.session import session_of
from sqlmill.errors import UsageError
from sqlmill.events import Listener
from sqlmill.files import FileSource
from sqlmill.graph.walking import reachable
from sqlmill.project.options import Options
from sqlmill.refactor.column_rename import ColumnRename, stored_name
from sqlmill.refactor.model_rename import ModelRename
from sqlmill.refactor.occurrences import Occurrences
from sqlmill.refactor.values import Rename, Symbol
from sqlmill.workspace.workspace import Workspace


def rename(
    name: str, new_name: str, options: Options | None = None, *, write: bool = False, listener: Listener | None = None
) -> Rename:
    """`name` is a model, seed or snapshot, or MODEL.COLUMN. Nothing is written if there is an obstacle."""
    with reading_session("rename", options, listener) as session:
        node, column = find_named(session.manifest, name)
        nodes = session.manifest.nodes
        starts = [key for key, each in nodes.items() if each.name == node.name]  # with its other versions
        if column:  # it may have to be renamed in an ancestor
            starts = reachable(starts, lambda key: nodes[key].parents)
        reached = reachable(starts, session.manifest.children().__getitem__)
        found = Occurrences(session.context, start_analysing(session.context, reached, session.options.introspect))
        if column is None:
            symbol = Symbol("model", node.unique_id, node.name)
        else:
            symbol = Symbol("column", node.unique_id, stored_name(found.reader, node, column))
            new_name = new_name.removeprefix(name.removesuffix(column))
        result = rename_symbol(found, symbol, new_name)
    if write:
        result.changes.write()
    return result


def rename_symbol(found: Occurrences, symbol: Symbol, new_name: str) -> Rename:
    """Writes nothing. A column that was pointed at in SQL is renamed from the first model that gives it its name."""
    reader = found.reader
    if symbol.kind not in ("model", "column") or symbol.unique_id not in reader.nodes:
        raise UsageError("Only a column or an enabled model, seed or snapshot can be renamed.")

    @contextmanager
    def load(files: FileSource) -> Iterator[Workspace]:
        """The same invocation gives Jinja the same id and start time. It is one that tells nobody anything."""
        quiet = reader.analysing.context.workspace.invocation
        quiet = dataclasses.replace(quiet, options=replace(quiet.options, log_level_file="none"))
        with session_of(quiet, False, read_only=True, files=files, reports=False) as session:
            yield session.workspace

    if symbol.kind == "model":
        return ModelRename(reader, load, reader.nodes[symbol.unique_id], new_name).run()
    return ColumnRename(found.column(symbol.name), load, new_name).of(symbol.unique_id, found.site_of(symbol))
