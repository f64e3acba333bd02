"""From a user's file to a checked seed."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from sqlmill.errors import DataError
from sqlmill.seeds.canonical import write_canonical
from sqlmill.seeds.encoding import codec_name, other_encoding, undecodable
from sqlmill.seeds.seed import Seed
from sqlmill.seeds.survey import Survey

_MAX_UTF8_BYTES = 4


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
            codec, survey = _survey(path, delimiter, encoding, column_types)
            seed = _prepare(path, codec, survey, cleanup)
        except DataError as error:
            raise error.at(shown_as) from None
        except OSError as error:
            raise DataError(f"The seed could not be read: {error}.", shown_as) from None
        yield seed


def _open(path: Path, codec: str) -> TextIO:
    return path.open(encoding="utf-8-sig" if codec == "utf-8" else codec, newline="")


def _survey(
    path: Path, delimiter: str | None, encoding: str | None, column_types: Mapping[str, str]
) -> tuple[str, Survey]:
    codec = "utf-8" if encoding is None else codec_name(encoding)
    try:
        with _open(path, codec) as file:
            return codec, Survey(file, delimiter, column_types)
    except UnicodeError:
        if encoding is None and (other := other_encoding(path)):
            return _survey(path, delimiter, other, column_types)
        raise undecodable(path, codec) from None


def _prepare(path: Path, codec: str, survey: Survey, cleanup: ExitStack) -> Seed:
    notes = survey.notes if codec == "utf-8" else [f"Read as {codec}.", *survey.notes]
    csv_path, longest = path, survey.longest_batch
    if not survey.is_plain or codec != "utf-8" or _has_byte_order_mark(path):
        import tempfile

        csv_path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sqlmill-"))) / "seed.csv"
        with _open(path, codec) as source, csv_path.open("w", encoding="utf-8", newline="") as target:
            longest = write_canonical(source, survey, target)
    columns = [outcome.column for outcome in survey.outcomes]
    return Seed(columns, survey.row_count, notes, csv_path, longest * _MAX_UTF8_BYTES)


def _has_byte_order_mark(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
