"""Downloads, and trying again after a fault that may pass."""

from __future__ import annotations

import base64
import http.client
import os
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, unquote, urlsplit

from sqlmill.errors import SqlmillError
from sqlmill.version import __version__

PAUSES = (0.5, 1.0, 2.0, 4.0)
TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 1 << 30

T = TypeVar("T")


class PassingFault(SqlmillError):
    """The same request may succeed in a moment."""


class NotFound(SqlmillError):
    """The server has nothing at that address."""


def retrying(attempt: Callable[[], T], say: Callable[[str], None]) -> T:
    for pause in PAUSES:
        try:
            return attempt()
        except PassingFault as fault:
            say(f"{fault.message} Trying again in {pause:g} s.")
            time.sleep(pause)
    return attempt()


def download(url: str) -> bytes:
    # A query is left out of messages, as a signed URL keeps its token there.
    failed = f"Cannot download {url.partition('?')[0]}"
    context = _trusted_certificates()
    try:
        with urllib.request.urlopen(_request(url), timeout=TIMEOUT_SECONDS, context=context) as response:
            promised = response.length or 0
            body: bytes = b"" if promised > MAX_DOWNLOAD_BYTES else response.read(MAX_DOWNLOAD_BYTES + 1)
    except urllib.error.HTTPError as error:
        error.close()
        is_passing = error.code in (408, 425, 429) or error.code >= 500
        kind = PassingFault if is_passing else NotFound if error.code == 404 else SqlmillError
        raise kind(f"{failed}: the server answered {error.code} {error.reason}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise SqlmillError(f"{failed}: {cause.verify_message}.") from None
        if isinstance(cause, ValueError | http.client.InvalidURL):
            raise SqlmillError(f"{failed}: it is not a valid http or https URL.") from None
        raise PassingFault(f"{failed}: {cause}.") from None
    if max(promised, len(body)) > MAX_DOWNLOAD_BYTES:
        raise SqlmillError(f"{failed}: it is larger than {MAX_DOWNLOAD_BYTES:,} bytes.")
    if len(body) < promised:
        raise PassingFault(f"{failed}: the connection closed early.")
    return body


def _trusted_certificates() -> ssl.SSLContext | None:
    """dbt's users name their company's certificates in the variables that the requests library reads."""
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if path := os.environ.get(variable):
            try:
                return (
                    ssl.create_default_context(capath=path)
                    if os.path.isdir(path)
                    else ssl.create_default_context(cafile=path)
                )
            except OSError as error:
                raise SqlmillError(f"{variable} names {path}, which holds no certificates: {error}.") from None
    return None


def _request(url: str) -> urllib.request.Request:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError
    credentials, _, host = parts.netloc.rpartition("@")
    address = quote(parts._replace(netloc=host).geturl(), safe="%/:?#[]@!$&'()*+,;=")
    request = urllib.request.Request(address, headers={"User-Agent": f"sqlmill/{__version__}"})
    if credentials:
        user, _, password = credentials.partition(":")
        token = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
        # Unredirected, so that a redirect cannot carry the password to another host.
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request
