"""Starting the server, which needs the extra `lsp`."""

from __future__ import annotations

from sqlmill.commands.extras import require_extra
from sqlmill.project.options import Options


def lsp(options: Options | None = None) -> None:
    """Serve an editor until it leaves. This takes over the process and its standard streams."""
    require_extra("lsp", "pygls", "The language server")
    with (options or Options()).process.parsing():  # these imports, too, make many objects and free none
        from sqlmill.lsp.server import serve

    serve(options or Options())
