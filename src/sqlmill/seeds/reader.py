"""From a user's file to a checked seed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from sqlmill.errors import DataError
from sqlmill.files import guess_encoding, writing
from sqlmill.seeds.canonical import write_canonical
from sqlmill.seeds.scan import Scan
from sqlmill.seeds.seed import Seed

_MAX_UTF8_BYTES = 4
_UNDECODED = re.compile("[\udc80-\udcff]")


@contextmanager
def read_seed(
    path: Path,
    shown_as: str,
    *,
    delimiter: str | None = None,
    encoding: str | None = None,
    column_types: Mapping[str, str] = {},
) -> Iterator[Seed]:
    """Check and type every row of a CSV file. The seed's `csv_path` lasts as long as the context."""
    with ExitStack() as cleanup:
        try:
            codec, scan = _scan(path, delimiter, encoding, column_types)
            if codec != "utf-8" and encoding is None:
                hint = "" if codec.startswith("utf") else " If its letters come out wrong, set the `encoding` config."
                scan.notes.insert(0, f"Read as {codec}.{hint}")
            seed = _prepare(path, codec, scan, cleanup)
        except DataError as error:
            raise error.at(shown_as) from None
        except OSError as error:
            raise DataError(f"The seed could not be read: {error}.", shown_as) from None
        yield seed


def _open(path: Path, codec: str) -> TextIO:
    return path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")


def _scan(path: Path, delimiter: str | None, encoding: str | None, column_types: Mapping[str, str]) -> tuple[str, Scan]:
    codec = "utf-8" if encoding is None else _codec_name(encoding)
    try:
        with _open(path, codec) as file:
            return codec, Scan(file, delimiter, column_types)
    except UnicodeError:
        if encoding is not None:
            raise _undecodable(path, codec) from None
    return _scan(path, delimiter, guess_encoding(path.read_bytes()), column_types)


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # unlike `lookup`, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise DataError(f"'{encoding}' is not an encoding. Examples: utf-8, cp1251, shift_jis.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _undecodable(path: Path, codec: str) -> DataError:
    line = None
    if not codec.startswith(("utf-16", "utf-32")):  # their faults cannot be escaped bytewise
        with path.open(encoding=codec, errors="surrogateescape") as file:
            line = next((number for number, text in enumerate(file, 1) if _UNDECODED.search(text)), None)
    return DataError(
        f"The file is not valid {codec}. Save it as UTF-8, or name its encoding in the seed's "
        "`encoding` config, such as cp1251 or shift_jis.",
        line=line,
    )


def _prepare(path: Path, codec: str, scan: Scan, cleanup: ExitStack) -> Seed:
    csv_path, longest = path, scan.longest_batch
    if not scan.is_plain or codec != "utf-8" or _has_byte_order_mark(path):
        import tempfile

        csv_path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sqlmill-"))) / "seed.csv"
        with (
            _open(path, codec) as source,
            writing(csv_path),
            csv_path.open("w", encoding="utf-8", newline="") as target,
        ):
            longest = write_canonical(source, scan, target)
    columns = [typed.column for typed in scan.typed_columns]
    return Seed(columns, scan.row_count, scan.notes, csv_path, longest * _MAX_UTF8_BYTES)


def _has_byte_order_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
