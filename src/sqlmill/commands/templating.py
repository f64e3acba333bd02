"""Rendering the text of a project's files for a linter, which asks about one file after another."""

from __future__ import annotations

import re
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from sqlmill.commands.session import new_invocation, session_of
from sqlmill.context.scope import scope_for
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.files import FileSource
from sqlmill.graph.nodes import Code, GenericTest, Node
from sqlmill.project.options import Options

_RENDERED_TYPES = ("model", "snapshot", "test", "analysis")
_SNAPSHOT_TAG = re.compile(r"(\{%[-+]?\s*)(?:snapshot\s+\w+|endsnapshot)(\s*[-+]?%\})")


class NotRendered(Exception):
    """The file has no SQL of its own. The text reads on from "it is"."""


class Renderer:
    """A project, parsed once. Its Jinja may read the database, and cannot write to it."""

    def __init__(self, options: Options, files: FileSource | None = None) -> None:
        self._closing = ExitStack()
        # `flags.WHICH` is a command's last word.
        invocation = new_invocation("lint as for compile", replace(options, log_level_file="none"), None)
        session = session_of(invocation, writes_manifest=False, read_only=True, files=files, reports=False)
        self._context = self._closing.enter_context(session).context
        workspace, manifest = self._context.workspace, self._context.manifest
        self._root = workspace.project.root
        self._nodes: dict[Path, Code] = {}
        for node in manifest.nodes.values():
            if isinstance(node, Code) and self._has_sql(node):
                self._nodes.setdefault(self._resolved(node.original_file_path), node)

    def _has_sql(self, node: Node) -> bool:
        is_own = node.package_name == self._context.manifest.project_name and not isinstance(node, GenericTest)
        return is_own and node.resource_type in _RENDERED_TYPES and node.original_file_path.endswith(".sql")

    def _resolved(self, path: str) -> Path:
        return (self._root / path).resolve()

    def close(self) -> None:
        self._closing.close()

    def node_in(self, path: Path) -> Code:
        """Raises the mistake that parsing found in the file. Those in other files stop nothing here."""
        path, workspace, manifest = path.resolve(), self._context.workspace, self._context.manifest
        errors = [found for found in workspace.diagnostics if found.severity == "error"]
        for found in errors:
            if found.path and self._resolved(found.path) == path:
                found = found.explained(manifest)
                raise SqlmillError(workspace.reporter.mask(found.message), found.path, found.line, found.column)
        if path in self._nodes:
            return self._nodes[path]
        if any(self._resolved(node.original_file_path) == path for same in manifest.disabled.values() for node in same):
            raise NotRendered("disabled")
        if any(self._resolved(macro.original_file_path) == path for macro in manifest.macros.values()):
            raise NotRendered("a macro")
        raise NotRendered("not a model, snapshot, analysis or test of the project")

    def render(self, node: Code, text: str) -> str:
        """`text` stands for the node's whole file. Every character of it is kept, as is a final line break."""
        context = self._context
        if node.resource_type == "snapshot":
            text = _SNAPSHOT_TAG.sub(r"\1do none\2", text)
        try:
            return scope_for(context, node).render(f"{text}\n")  # Jinja drops one
        except SqlmillError as error:
            error.message = context.reporter.mask(error.message)
            raise
        finally:
            context.database.finish_work(succeeded=False)

    def is_lack_of_connection(self, error: SqlmillError) -> bool:
        return isinstance(error, DatabaseError) and not self._context.database.is_in_use
