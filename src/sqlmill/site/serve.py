"""A web server for the site's files, and for nothing else in their folder."""

from __future__ import annotations

import ipaddress
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from sqlmill.errors import UsageError
from sqlmill.site.assets import media_type, published_file


def serve_site(folder: Path, host: str = "127.0.0.1", port: int = 8080) -> ThreadingHTTPServer:
    """A bound server for the site in `folder`. The caller runs `serve_forever()` and closes it."""
    if not published_file(folder, "index.html"):
        raise UsageError(f"There is no site in {folder}. Run `sqlmill docs generate` first.")
    try:
        return _SiteServer(folder, host, port)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error


class _SiteServer(ThreadingHTTPServer):
    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.folder, self.host = folder, host.lower()

    def answers_to(self, host_header: str) -> bool:
        """On loopback, refuse other sites' names: a web page can point its own at 127.0.0.1 and read us."""
        if not _is_loopback(str(self.server_address[0])):
            return True
        header = host_header.lower()
        name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
        return name in ("localhost", self.host) or name.endswith(".localhost") or _is_loopback(name)


class _Handler(BaseHTTPRequestHandler):
    server: _SiteServer

    def do_GET(self) -> None:
        if not self.server.answers_to(self.headers.get("Host", "localhost")):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open the site as localhost, or serve it with --host")
            return
        name = unquote(self.path.partition("?")[0]).removeprefix("/") or "index.html"
        file = published_file(self.server.folder, name)
        if file is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = file.read_bytes()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", media_type(file))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-cache")
        self.send_header("X-Content-Type-Options", "nosniff")
        if "/" in name:  # an asset: an SVG or HTML file opened on its own must not run as the site
            self.send_header("Content-Security-Policy", "sandbox allow-downloads")
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):  # the reader went to another page
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line each on the user's terminal."""


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
