"""A whole parse of a project, with the editor's texts."""

from __future__ import annotations

from sqlmill.commands.editing import editing_session
from sqlmill.context.settings_scope import Reads
from sqlmill.engines.catalog import CatalogTable
from sqlmill.engines.engine import Engine
from sqlmill.errors import SqlmillError
from sqlmill.files import FileSource
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.parse.loading import load_engine
from sqlmill.parse.parser import Parser
from sqlmill.parse.stand_in import StandIn, stand_in_for
from sqlmill.project.options import Options
from sqlmill.sql.analysis.remembering import Remembered
from sqlmill.workspace.invocation import Settings

Stored = dict[str, tuple[str | None, CatalogTable]]  # by unique_id: the relation that was read, and what it holds


def load(options: Options, files: FileSource, stored: Stored, memory: dict[str, Remembered]) -> LiveCheck:
    parsers: list[Parser] = []
    stand_in: StandIn | None = None

    def keep(parser: Parser) -> None:
        parser.keep_patches()
        parsers.append(parser)

    def any_engine(settings: Settings, reads: Reads) -> Engine:
        nonlocal stand_in
        try:
            return load_engine(settings, reads)
        except SqlmillError as error:
            stand_in = stand_in_for(settings, reads, error)
            return stand_in.engine

    with options.process.parsing(), editing_session(options, files, keep, any_engine) as session:
        nodes = session.manifest.nodes
        tables = {
            key: table
            for key, (name, table) in stored.items()
            if getattr(nodes.get(key), "relation_name", None) == name
        }
        live = LiveCheck(session.context, parsers[0], tables, memory, stand_in)
    for key in memory.keys() - nodes.keys():
        memory.pop(key, None)
    return live
