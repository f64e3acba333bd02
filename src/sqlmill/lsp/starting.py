"""Starting the server, which needs the extra `lsp`."""

from __future__ import annotations

import shlex
import sys
from importlib.util import find_spec

from sqlmill.errors import UsageError
from sqlmill.project.options import Options


def lsp(options: Options | None = None) -> None:
    """Serve an editor until it leaves. This takes over the process and its standard streams."""
    if not find_spec("pygls"):
        command = shlex.join([sys.executable, "-m", "pip", "install", "sqlmill[lsp]"])
        raise UsageError(f"The language server needs pygls. Install it with: {command}")
    with (options or Options()).process.parsing():  # these imports, too, make many objects and free none
        from sqlmill.lsp.server import serve

    serve(options or Options())
