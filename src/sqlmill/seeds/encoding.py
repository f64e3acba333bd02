"""Bytes to text."""

from __future__ import annotations

import codecs
import re
from itertools import islice
from pathlib import Path

from sqlmill.errors import DataError

_SAMPLE_LINES = 1_000
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4,}")
_UNDECODED = re.compile("[\udc80-\udcff]")


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # unlike `lookup`, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise DataError(f"'{encoding}' is not an encoding. Examples: utf-8, cp1251, shift_jis.") from None
    name = codecs.lookup(encoding).name
    return "utf-8" if name == "utf-8-sig" else name


def other_encoding(path: Path) -> str | None:
    """The encoding of a file that is not UTF-8, if it is clear."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        if file.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        sample = b"".join(islice((line for line in file if not line.isascii()), _SAMPLE_LINES))
    if _is_damaged_utf8(sample):
        return None
    # The library scores by proportion: among ASCII it takes Cyrillic for cp1252, and alone it refuses a
    # euro sign. So it sees only the words that could be in another script. More choices make it misread.
    words = b" ".join(_FOREIGN_WORD.findall(sample))
    return "cp1252" if not words or from_bytes(words, cp_isolation=["cp1252"]).best() else None


def _is_damaged_utf8(sample: bytes) -> bool:
    """In cp1252, bytes above ASCII form UTF-8 sequences only by rare chance."""
    plain = len(sample.decode("ascii", "ignore"))
    in_sequences = len(sample.decode("utf-8", "ignore").encode()) - plain
    return in_sequences * 3 > len(sample) - plain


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
