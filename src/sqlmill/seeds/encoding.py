"""Bytes to text."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from sqlmill.errors import DataError

_UNDECODED = re.compile("[\udc80-\udcff]")


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # unlike `lookup`, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise DataError(f"'{encoding}' is not an encoding. Examples: utf-8, cp1251, shift_jis.") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name == "utf-8-sig" else name


def other_encoding(not_utf8: UnicodeDecodeError) -> str | None:
    """The encoding of the block that UTF-8 could not read. With more choices, cp1252 is misread."""
    from charset_normalizer import from_bytes

    match = from_bytes(not_utf8.object, cp_isolation=["utf_16", "cp1252"]).best()
    return codec_name(match.encoding) if match else None


def undecodable(path: Path, encoding: str) -> DataError:
    line = None
    if not encoding.startswith(("utf-16", "utf-32")):  # their faults cannot be escaped bytewise
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            line = next((number for number, text in enumerate(file, 1) if _UNDECODED.search(text)), None)
    return DataError(
        f"The file is not valid {encoding}. Save it as UTF-8, or name its encoding in the seed's "
        "`encoding` config, such as cp1251 or shift_jis.",
        line=line,
    )
