"""Starting the server, which needs the extra `mcp`."""

from __future__ import annotations

from msgspec.structs import replace

from sqlmill.commands.extras import require_extra
from sqlmill.project.options import Options, Process


def mcp(options: Options | None = None, *, allow_review_builds: bool = False, timeout: float = 300) -> None:
    """Serve an agent on the standard streams until it leaves. `timeout` is the most seconds that a call may take."""
    require_extra("mcp", "mcp", "The MCP server")
    from sqlmill.mcp.server import Tools

    # The artifacts are those of the user's last command, which `retry` and `--state` need.
    given = replace(options or Options(), write_json=False, process=Process())
    Tools(given, allow_review_builds, timeout).server().run("stdio")
