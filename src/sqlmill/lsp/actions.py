"""Code actions, and the commands that some of them run."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from lsprotocol import types

from sqlmill.errors import UsageError, counted
from sqlmill.file_changes import Edit
from sqlmill.graph.nodes import Code
from sqlmill.lsp.diagnostics import as_diagnostic, fix_for
from sqlmill.lsp.editor import Document, Editor
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.lsp.reach import cte_at
from sqlmill.lsp.star import expanded_star

QUICK_FIX, REWRITE = types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite
SHOWING = "source.sqlmill"


async def code_actions(ls: Editor, params: types.CodeActionParams) -> list[types.CodeAction]:
    """Editors ask after every key, so this never waits for a whole parse."""
    uri, start = params.text_document.uri, params.range.start
    located = ls.locate(uri)
    if not (located and (live := await located[0].current()) and (document := ls.document(uri))):
        return []
    text, path, actions = document.text, document.shown, []

    def editing(edits: Iterable[Edit]) -> types.WorkspaceEdit:
        return types.WorkspaceEdit({uri: list(map(text.text_edit, edits))})

    def showing(title: str, command: str, *arguments: object) -> types.CodeAction:
        return types.CodeAction(title, SHOWING, command=types.Command(title, command, arguments=[uri, *arguments]))

    for _ in live.checking(path) if live.one_file.takes(path) else ():
        pass
    live.changed[path] = None  # it is still to be published
    for found in document.project.found_in(path) or ():
        if start.line < found.problem.line <= params.range.end.line + 1 and (fix := fix_for(found, text)):
            actions.append(
                types.CodeAction(fix[0], QUICK_FIX, [as_diagnostic(found, text)], True, edit=editing(fix[1]))
            )
    if live.code_in(path):
        if star := expanded_star(live, path, text.text, text.offset(start)):
            actions.append(types.CodeAction("Expand *", REWRITE, edit=editing([star])))
        actions += [showing("Show compiled SQL", "sqlmill.showCompiled"), showing("Preview rows", "sqlmill.preview")]
        if cte := cte_at(live, text.text, text.offset(start)):
            actions.append(showing(f"Preview the CTE {cte.name}", "sqlmill.previewCte", start))
    only = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ())
    return [each for each in actions if not only or f"{getattr(each.kind, 'value', each.kind)}.".startswith(only)]


def _document(editor: Editor, uri: str) -> Document:
    if not (document := editor.document(uri)):
        raise UsageError("This file is in no project: no folder above it holds dbt_project.yml.")
    return document


async def _node(editor: Editor, uri: str) -> tuple[Document, LiveCheck, Code]:
    from sqlmill.lsp.on_request import node_to_show

    live = await _document(editor, uri).project.parsed()
    document = _document(editor, uri)
    return document, live, node_to_show(live, document.shown)


async def show_compiled(ls: Editor, uri: str) -> str:
    from sqlmill.lsp.on_request import compiled_offline, compiled_online

    (project, _, _), live, node = await _node(ls, uri)
    if (sql := compiled_offline(live, node)) is None:
        sql = await asyncio.to_thread(compiled_online, project, project.files(), node)
    ls.show(f"{node.name}.compiled.sql", sql := sql.strip() + "\n")
    return sql


async def preview(ls: Editor, uri: str) -> str:
    return await _preview(ls, uri, None)


async def preview_cte(ls: Editor, uri: str, position: types.Position) -> str:
    return await _preview(ls, uri, position)


async def _preview(editor: Editor, uri: str, position: types.Position | None) -> str:
    from sqlmill.lsp import on_request

    (project, _, text), live, node = await _node(editor, uri)
    cte = cte_at(live, text.text, text.offset(position)) if position else None
    if position and not cte:
        raise UsageError("The cursor is in no CTE.")
    rows = await asyncio.to_thread(on_request.preview, project, project.files(), node, cte.name if cte else None)
    editor.show(f"{node.name}.rows.txt", rows)
    return rows


async def read_database(ls: Editor, uri: str) -> str:
    from sqlmill.lsp import on_request

    project = _document(ls, uri).project
    stored, errors = await asyncio.to_thread(on_request.read_database, project, project.files())
    project.set_stored(stored)
    message = " ".join([f"Read the columns of {counted(len(stored), 'table')}.", *errors])
    ls.tell(message, types.MessageType.Warning if errors else types.MessageType.Info)
    return message


async def wait_for_check(ls: Editor, uri: str) -> None:
    """For a program that drives the server. It answers once every diagnostic of the project has been sent."""
    await _document(ls, uri).project.checked()
