"""Keeping secrets out of what `deps` prints and writes."""

from __future__ import annotations

import os
import re

from sqlmill.secrets import MASK, SECRET_PREFIX

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def secret_values() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if name.startswith(SECRET_PREFIX))
    return sorted(filter(None, values), key=len, reverse=True)


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def mask(text: str) -> str:
    from urllib.parse import quote

    for secret in secret_values():
        text = text.replace(secret, MASK).replace(quote(secret), MASK)
    return without_credentials(text)
