"""Hover, definition, references and rename. `sqlmill rename` finds places and makes edits with the same code."""

from __future__ import annotations

from typing import NamedTuple

from lsprotocol import types

from sqlmill.commands.rename import rename_symbol
from sqlmill.errors import UsageError
from sqlmill.file_changes import FileChanges
from sqlmill.lsp.editor import Document, Editor
from sqlmill.lsp.hover import hover_text
from sqlmill.lsp.live_check import LiveCheck
from sqlmill.lsp.text import word_around
from sqlmill.refactor.occurrences import Occurrences
from sqlmill.refactor.values import Place, Symbol


class _Asked(NamedTuple):
    document: Document
    live: LiveCheck
    offset: int
    occurrences: Occurrences
    symbol: Symbol | None


async def _asked(editor: Editor, uri: str, position: types.Position, whole_project: bool = False) -> _Asked | None:
    if not (found := editor.locate(uri)):
        return None
    project, path = found
    live = await (project.checked() if whole_project else project.current(path))
    if not (live and (document := editor.document(uri))):
        return None
    live.analyse(node.unique_id for node in live.nodes_in(document.shown))
    offset, occurrences = document.text.offset(position), Occurrences(live.context, live.analysing)
    return _Asked(document, live, offset, occurrences, occurrences.at(document.shown, offset))


async def hover(ls: Editor, params: types.HoverParams) -> types.Hover | None:
    if not (asked := await _asked(ls, params.text_document.uri, params.position)):
        return None
    text, symbol = asked.document.text, asked.symbol
    span = (symbol.place.start, symbol.place.end) if symbol and symbol.place else word_around(text.text, asked.offset)
    found = hover_text(asked.live, asked.document.shown, text.text, span, symbol) if span[0] < span[1] else None
    if not found:
        return None
    masked = asked.live.context.reporter.mask(found)
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, masked), text.range(*span))


def _locations(editor: Editor, asked: _Asked, places: list[Place]) -> list[types.Location]:
    root = asked.document.project.root
    texts = {path: editor.text_of(root / path) for path in {place.path for place in places}}
    return [types.Location(editor.uri_of(root / path), texts[path].range(start, end)) for path, start, end in places]


async def definition(ls: Editor, params: types.DefinitionParams) -> list[types.Location] | None:
    asked = await _asked(ls, params.text_document.uri, params.position)
    return _locations(ls, asked, asked.occurrences.definitions(asked.symbol)) if asked and asked.symbol else None


async def references(ls: Editor, params: types.ReferenceParams) -> list[types.Location] | None:
    asked = await _asked(ls, params.text_document.uri, params.position, whole_project=True)
    if not (asked and asked.symbol):
        return None
    left_out = [] if params.context.include_declaration else asked.occurrences.definitions(asked.symbol)
    return _locations(
        ls, asked, [place for place in asked.occurrences.references(asked.symbol) if place not in left_out]
    )


async def prepare_rename(ls: Editor, params: types.PrepareRenameParams) -> types.Range | None:
    asked = await _asked(ls, params.text_document.uri, params.position)
    if not (asked and asked.symbol and asked.symbol.place and asked.symbol.kind in ("model", "column")):
        return None
    return asked.document.text.range(asked.symbol.place.start, asked.symbol.place.end)


async def rename(ls: Editor, params: types.RenameParams) -> types.WorkspaceEdit:
    if found := ls.locate(params.text_document.uri):
        await found[0].parsed()  # refuses a made-up target, for which the Jinja may take other branches
    asked = await _asked(ls, params.text_document.uri, params.position, whole_project=True)
    if not (asked and asked.symbol):
        raise UsageError("There is no model or column here to rename.")
    renamed, mask = rename_symbol(asked.occurrences, asked.symbol, params.new_name), asked.live.context.reporter.mask
    if renamed.obstacles:
        raise UsageError(mask("\n".join(["Nothing was renamed.", *map(str, renamed.obstacles)])))
    edit = _workspace_edit(ls, renamed.changes)
    for note in renamed.notes:
        ls.tell(mask(note), types.MessageType.Info)
    return edit


def _workspace_edit(editor: Editor, changes: FileChanges) -> types.WorkspaceEdit:
    able = editor.client_capabilities.workspace and editor.client_capabilities.workspace.workspace_edit
    operations = {each.value for each in able.resource_operations or ()} if able else set()
    steps: list[types.TextDocumentEdit | types.CreateFile | types.RenameFile | types.DeleteFile] = []
    plain = {}
    for change in changes.files:
        path = changes.root / change.path
        uri, text = editor.uri_of(path), editor.text_of(path)
        if text.text != (change.before or ""):
            raise UsageError(f"{change.path} has just changed, so nothing was renamed. Try again.")
        if (change.moved_to and "rename" not in operations) or (change.before is None and "create" not in operations):
            raise UsageError("This editor cannot rename or create files for the server. Use `sqlmill rename`.")
        if change.before is None:
            steps.append(types.CreateFile(uri))
        if change.edits:
            plain[uri] = [text.text_edit(edit) for edit in change.edits]
            version = types.OptionalVersionedTextDocumentIdentifier(uri, editor.version_of(path))
            steps.append(types.TextDocumentEdit(version, plain[uri]))
        if change.moved_to:
            steps.append(types.RenameFile(uri, editor.uri_of(changes.root / change.moved_to)))
    takes_steps = operations or (able and able.document_changes)  # Neovim declares only the first
    return types.WorkspaceEdit(document_changes=steps) if takes_steps else types.WorkspaceEdit(plain)
