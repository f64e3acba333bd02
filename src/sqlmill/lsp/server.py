"""The protocol's methods, and the process that serves them on its standard streams."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import stat
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import wraps
from typing import BinaryIO, ParamSpec, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.io_ import StdoutWriter, run_async

from sqlmill.commands.recursion import deep_recursion
from sqlmill.errors import SqlmillError
from sqlmill.lsp import actions, navigation
from sqlmill.lsp.completion import MOST_OFFERED, offers_at
from sqlmill.lsp.editor import Editor
from sqlmill.project.options import Options

P = ParamSpec("P")
R = TypeVar("R")


def did_open(ls: Editor, params: types.DidOpenTextDocumentParams) -> None:
    ls.take_text(params.text_document.uri)


def did_change(ls: Editor, params: types.DidChangeTextDocumentParams) -> None:
    ls.take_text(params.text_document.uri)


def did_close(ls: Editor, params: types.DidCloseTextDocumentParams) -> None:
    ls.close(params.text_document.uri)


async def completion(ls: Editor, params: types.CompletionParams) -> types.CompletionList | None:
    located = ls.locate(uri := params.text_document.uri)
    if not (located and (live := await located[0].current()) and (document := ls.document(uri))):
        return None
    text, mask = document.text, live.context.reporter.mask
    start, offers = offers_at(live, document.shown, text.text, offset := text.offset(params.position))
    typed = text.range(start, offset)
    items = [
        types.CompletionItem(
            each.label,
            kind=each.kind,
            detail=mask(each.detail) or None,
            documentation=types.MarkupContent(types.MarkupKind.Markdown, mask(each.description))
            if each.description
            else None,
            sort_text=f"{number:03}",
            text_edit=types.TextEdit(typed, each.text or each.label),
        )
        for number, each in enumerate(offers[:MOST_OFFERED])
    ]
    return types.CompletionList(len(offers) > MOST_OFFERED, items)


class _RefusalError(JsonRpcException):
    pass


def _is_fault(record: logging.LogRecord) -> bool:
    """pygls would log a traceback for each refusal."""
    return not (record.exc_info and isinstance(record.exc_info[1], _RefusalError))


def _refusing(handler: Callable[P, Awaitable[R]]) -> Callable[P, Awaitable[R]]:
    """The editor shows a mistake of the user's as its message."""

    @wraps(handler)
    async def handle(*arguments: P.args, **named: P.kwargs) -> R:
        try:
            return await handler(*arguments, **named)
        except SqlmillError as error:
            raise _RefusalError(str(error), types.LSPErrorCodes.RequestFailed) from None

    return handle


def _register(editor: Editor) -> None:
    feature, command = editor.feature, editor.command
    feature(types.TEXT_DOCUMENT_DID_OPEN)(did_open)
    feature(types.TEXT_DOCUMENT_DID_CHANGE)(did_change)
    feature(types.TEXT_DOCUMENT_DID_CLOSE)(did_close)
    feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions([".", "'", '"', "+"]))(_refusing(completion))
    feature(types.TEXT_DOCUMENT_HOVER)(_refusing(navigation.hover))
    feature(types.TEXT_DOCUMENT_DEFINITION)(_refusing(navigation.definition))
    feature(types.TEXT_DOCUMENT_REFERENCES)(_refusing(navigation.references))
    feature(types.TEXT_DOCUMENT_PREPARE_RENAME)(_refusing(navigation.prepare_rename))
    feature(types.TEXT_DOCUMENT_RENAME)(_refusing(navigation.rename))
    kinds = types.CodeActionOptions([actions.QUICK_FIX, actions.REWRITE, actions.SHOWING])
    feature(types.TEXT_DOCUMENT_CODE_ACTION, kinds)(_refusing(actions.code_actions))
    command("sqlmill.showCompiled")(_refusing(actions.show_compiled))
    command("sqlmill.preview")(_refusing(actions.preview))
    command("sqlmill.previewCte")(_refusing(actions.preview_cte))
    command("sqlmill.readDatabase")(_refusing(actions.read_database))
    command("sqlmill.waitForCheck")(_refusing(actions.wait_for_check))


async def _serve_without_threads(editor: Editor, messages: BinaryIO) -> None:
    """pygls reads standard input in a thread, and a process with threads cannot fork helpers for its first parse."""
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    editor.protocol.set_writer(StdoutWriter(messages))
    await run_async(threading.Event(), reader, editor.protocol, error_handler=editor.report_server_error)


def serve(options: Options) -> None:
    # What a macro or a driver prints must not end up among the messages.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as messages, ExitStack() as cleanup, deep_recursion():
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

        def end(number: int, frame: object) -> None:
            """pygls would wait for the thread that reads the next message."""
            cleanup.close()
            os._exit(128 + number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, end)
        sys.setswitchinterval(0.0003)  # so that a parse in another thread delays a request little
        logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_fault)
        _register(editor := Editor(options, cleanup))
        kind = os.fstat(sys.stdin.fileno()).st_mode
        if sys.platform == "linux" and (stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind)):
            with suppress(SystemExit, BrokenPipeError, asyncio.IncompleteReadError):  # the editor has left
                asyncio.run(_serve_without_threads(editor, messages))
        else:
            editor.start_io(stdout=messages)
