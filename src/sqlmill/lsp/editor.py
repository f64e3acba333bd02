"""The editor's side: its open documents, the projects that they belong to, and what is sent to it."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from sqlmill.errors import SqlmillError
from sqlmill.files import FileSource
from sqlmill.lsp.diagnostics import as_diagnostic
from sqlmill.lsp.garbage import Collector
from sqlmill.lsp.live_check import Found
from sqlmill.lsp.project import Project
from sqlmill.lsp.text import Text
from sqlmill.project.options import Options
from sqlmill.project.project import PROJECT_FILE
from sqlmill.version import __version__


class Document(NamedTuple):
    project: Project
    path: Path
    text: Text

    @property
    def shown(self) -> str:
        return self.project.shown(self.path)


class Editor(LanguageServer):
    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        # Whole texts cost little, and leave no position to be misread.
        super().__init__("sqlmill", __version__, types.TextDocumentSyncKind.Full)
        self.options, self._cleanup, self._collector = options, cleanup, Collector()
        self._projects: dict[Path, Project] = {}
        self._opened: dict[str, tuple[Project, Path]] = {}  # by URI, which editors spell in their own ways
        self._uris: dict[Path, str] = {}  # of the same, by real path

    def _project_of(self, path: Path) -> Project | None:
        """A file of an installed package belongs to the project that installed it."""
        given = self.options.project_dir
        roots = [folder for folder in path.parents if (folder / PROJECT_FILE).is_file()]
        installed = [each.live.context.workspace.project.packages_dir for each in self._projects.values() if each.live]
        roots = [root for root in roots if root.parent.name != "dbt_packages" and root.parent not in installed] or roots
        if not roots:
            return None
        root = Path(given).expanduser().resolve() if given else roots[0].resolve()
        if root not in self._projects:
            self._projects[root] = Project(root, self.options, self._publish, self.tell, self._collector)
        return self._projects[root]

    def locate(self, uri: str) -> tuple[Project, Path] | None:
        """None for a document that is no file of a project."""
        if uri in self._opened:
            return self._opened[uri]
        if not uri.startswith("file:") or not (name := to_fs_path(uri)):
            return None
        path = Path(name)
        if not (project := self._project_of(path)):
            return None
        # The way to the project may be a link. One inside it is left, as parsing finds the file by that name.
        top = next((folder for folder in path.parents if folder.resolve() == project.root), None)
        return project, project.root / path.relative_to(top) if top else path

    def take_text(self, uri: str) -> None:
        """After the editor has opened or changed a document."""
        text = self.workspace.get_text_document(uri).source
        if found := self._opened.get(uri):
            found[0].edit(found[1], text)
        elif found := self.locate(uri):
            self._opened[uri], self._uris[found[1].resolve()] = found, uri
            found[0].open(found[1], text)

    def close(self, uri: str) -> None:
        if found := self._opened.pop(uri, None):
            self._uris = {path: other for path, other in self._uris.items() if other != uri}
            found[0].close(found[1])

    def _open_uri(self, path: Path) -> str | None:
        return self._uris.get(path) or self._uris.get(path.resolve())

    def document(self, uri: str) -> Document | None:
        found = self.locate(uri)
        return found and Document(*found, self.text_of(found[1]))

    def text_of(self, path: Path) -> Text:
        """A file that is not open has no byte order mark once the editor has read it."""
        if uri := self._open_uri(path):
            return Text(self.workspace.get_text_document(uri).source, self.workspace.position_codec)
        files, text = FileSource(), ""
        with suppress(SqlmillError):
            text = files.read_text(path, "")
        return Text(files.as_saved.get("") or text, self.workspace.position_codec)

    def uri_of(self, path: Path) -> str:
        return self._open_uri(path) or Path(os.path.normpath(path)).as_uri()

    def version_of(self, path: Path) -> int | None:
        uri = self._open_uri(path)
        return self.workspace.get_text_document(uri).version if uri else None

    def _publish(self, project: Project, shown: str, found: list[Found]) -> None:
        path = project.root / os.path.expanduser(shown)
        text = self.text_of(path)
        diagnostics = [as_diagnostic(each, text) for each in found]
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(self.uri_of(path), diagnostics, self.version_of(path))
        )

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Error) -> None:
        self.window_show_message(types.ShowMessageParams(kind, message))

    @cached_property
    def _scratch(self) -> str:
        return self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sqlmill-"))

    def show(self, name: str, text: str) -> None:
        """As a file that only the user can read, and that goes when the server ends. Any editor can open that."""
        window = self.client_capabilities.window
        if window and window.show_document and window.show_document.support:
            path = Path(tempfile.mkdtemp(dir=self._scratch), name)
            path.write_text(text, "utf-8")
            self.window_show_document(types.ShowDocumentParams(path.as_uri(), take_focus=True))
