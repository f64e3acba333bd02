"""What the editor does only when the user asks for it. Nothing else in the server connects to the database."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO

from msgspec.structs import replace
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sqlmill.check.inputs import with_ancestors
from sqlmill.check.stored import stored_tables
from sqlmill.commands.check import reading_session
from sqlmill.commands.compiling import preview_of
from sqlmill.commands.session import Session
from sqlmill.context.scope import scope_for
from sqlmill.errors import SqlmillError, UsageError, counted
from sqlmill.files import FileSource
from sqlmill.graph.nodes import Code
from sqlmill.graph.results import Rows
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.lsp.loading import Stored
from sqlmill.lsp.project import Project
from sqlmill.project.options import Process
from sqlmill.run.compiler import Compiler

PREVIEW_ROWS = 100
_WIDEST_TABLE = 1_000_000
_one_at_a_time = threading.Lock()


def node_to_show(live: LiveCheck, path: str) -> Code:
    errors = [each.problem for each in live.found_by_parsing(path) if each.problem.kind == "parsing error"]
    if errors:
        raise UsageError(str(errors[0]))
    if not (node := live.code_in(path)):
        raise UsageError(f"{path} does not hold one enabled model, snapshot, test or analysis.")
    return node


def compiled_offline(live: LiveCheck, node: Code) -> str | None:
    """None if the node's Jinja wants something from the database."""
    live.analyse([node.unique_id])
    context, uncertainty = live.analysing.context, live.analysing.database.start(node)
    try:
        sql = Compiler(context, write_files=False).compile(node, scope_for(context, node)).sql
    except SqlmillError as error:
        if not (uncertainty.unknown or uncertainty.provisional):
            raise UsageError(context.reporter.mask(str(error))) from None
        return None
    return None if uncertainty.provisional else context.reporter.mask(sql, in_code=True)


@contextmanager
def _reading(project: Project, files: FileSource) -> Iterator[Session]:
    """The connection is closed at once, since a DuckDB file that is open cannot be built."""
    options = replace(project.options, process=Process())
    with _one_at_a_time:
        if project.sets_folder:
            os.chdir(project.root)  # a profile's relative path starts there, as when the user runs a command
        with reading_session("show", options, None, files=files, reports=False) as session:
            yield session


def _node_in(session: Session, node: Code) -> Code:
    found = session.manifest.nodes.get(node.unique_id)
    if not isinstance(found, Code):
        raise UsageError(f"'{node.name}' is no longer in the project.")
    session.use({found.unique_id})
    return found


def compiled_online(project: Project, files: FileSource, node: Code) -> str:
    with _reading(project, files) as session:
        found = _node_in(session, node)
        return session.reporter.mask(Compiler(session.context, write_files=False).compile(found).sql, in_code=True)


def preview(project: Project, files: FileSource, node: Code, cte: str | None) -> str:
    with _reading(project, files) as session:
        result = preview_of(session, _node_in(session, node), PREVIEW_ROWS, cte, write_files=False)
        if result.error or not result.preview:
            raise result.error or SqlmillError(str(result.message))
        return _as_table(Rows(*session.reporter.secrets.mask_value([result.preview.columns, result.preview.rows])))


def _as_table(rows: Rows) -> str:
    table, written = Table(box=box.MARKDOWN), StringIO()
    for name in rows.columns:
        table.add_column(Text(name))
    for row in rows.rows:
        table.add_row(*(Text("null" if value is None else str(value).replace("\n", "\\n")) for value in row))
    Console(file=written, width=_WIDEST_TABLE, color_system=None).print(table)
    count = counted(len(rows.rows), "row")
    return f"{written.getvalue().strip()}\n\n{f'The first {count}' if len(rows.rows) == PREVIEW_ROWS else count}.\n"


def read_database(project: Project, files: FileSource) -> tuple[Stored, list[str]]:
    """The columns of each node's table, and why any database could not be read."""
    with _reading(project, files) as session:
        nodes = session.manifest.nodes
        tables, errors = stored_tables(session.context, with_ancestors(session.context, nodes))
        stored = {key: (getattr(nodes[key], "relation_name", None), table) for key, table in tables.items()}
        return stored, list(map(session.reporter.mask, errors))
