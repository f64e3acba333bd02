"""Random tables, saved in random ways, reach a real database unchanged."""

import tempfile
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlmill.seeds import read_seed

SQL_TYPES = {"float": "double", "decimal": "decimal({0.precision},{0.scale})"}
ZONES = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
MOMENTS = {"min_value": datetime(1900, 1, 1), "max_value": datetime(2200, 1, 1)}
AWKWARD = [
    "\\.",
    '"',
    '""',
    ",",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "Null",
    "007",
    "1",
    "\ufeff",
    "\x1a",
    "#",
    ";",
]
PIECES = st.sampled_from(AWKWARD) | st.characters(codec="utf-8", exclude_characters="\0")

# Values, and how each is written.
FAMILIES = [
    (st.lists(PIECES, min_size=1, max_size=4).map("".join).filter(lambda t: t not in ("null", "NULL")), str),
    (st.integers(-(10**40), 10**40) | st.integers(-(2**31) - 1, 2**31), str),
    (st.floats(allow_nan=False, allow_infinity=False).map(lambda number: Decimal(repr(number))), str),
    (
        st.builds(lambda n, places: Decimal(f"{n}e-{places}"), st.integers(), st.integers(0, 25)),
        "{:f}".format,
    ),
    (st.booleans(), str),
    (st.dates(), str),
    (st.datetimes(**MOMENTS).map(lambda moment: moment.replace(microsecond=0)), str),
    (st.datetimes(**MOMENTS), datetime.isoformat),
    (st.datetimes(**MOMENTS, timezones=ZONES), datetime.isoformat),
]


@st.composite
def tables(draw):
    """Rows of (value, text). The last row is a guard, since empty rows at the end are dropped."""
    families = draw(st.lists(st.sampled_from(FAMILIES), min_size=1, max_size=4))
    cells = [values.map(lambda value, write=write: (value, write(value))) for values, write in families]
    rows = draw(st.lists(st.tuples(*(st.just((None, "")) | cell for cell in cells)), max_size=12))
    guard = [
        ("end", "end") if family is FAMILIES[0] else draw(cell) for family, cell in zip(families, cells, strict=True)
    ]
    return [*rows, guard]


def quoted(text, delimiter, always):
    needed = any(special in text for special in (delimiter, "\n", "\r")) or text.startswith('"')
    return '"' + text.replace('"', '""') + '"' if always or needed else text


def load(database, seed):
    columns = ", ".join(f"{c.name} {SQL_TYPES.get(c.kind, c.kind).format(c)}" for c in seed.columns)
    database.execute(f"create or replace table seed ({columns})")
    database.execute(
        f"""copy seed from '{seed.csv_path}' (header, auto_detect false, delim ',', quote '"', escape '"')"""
    )
    return database.execute("select * from seed").fetchall()


def is_same(value, text, loaded):
    if isinstance(loaded, str):
        return loaded == text
    if isinstance(loaded, float):
        return Decimal(repr(loaded)) == value
    if isinstance(value, datetime) and value.tzinfo and not loaded.tzinfo:
        return loaded.replace(tzinfo=UTC) == value
    return loaded == value


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    rows=tables(),
    delimiter=st.sampled_from(",,\t|"),
    line_end=st.sampled_from(["\n", "\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"]),
    quote_all=st.booleans(),
)
def test_round_trip(database, rows, delimiter, line_end, encoding, quote_all):
    lines = [[f"c{number}" for number in range(len(rows[0]))], *([text for _, text in row] for row in rows)]
    saved = "".join(delimiter.join(quoted(t, delimiter, quote_all) for t in line) + line_end for line in lines)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "s.csv")
        path.write_bytes(saved.encode(encoding))
        with read_seed(path, "s.csv", delimiter=delimiter) as seed:
            loaded = load(database, seed)
            assert seed.row_count == len(list(seed.rows())) == len(loaded) == len(rows)
    for row, loaded_row in zip(rows, loaded, strict=True):
        for (value, text), cell in zip(row, loaded_row, strict=True):
            assert is_same(value, text, cell)
