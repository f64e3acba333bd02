"""Two relations compared in the database."""

import random
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

from sqlmill.commands.session import open_session
from sqlmill.review.columns import Side
from sqlmill.review.diff import compare
from sqlmill.review.profiles import add_profiles

VALUES = {
    "integer": [None, 0, 1, -1, 7],
    "varchar": [None, "", "null", "a", "A", "a ", "it's"],
    "double precision": [None, 0.0, 0.1, 0.5, -2.5, 1e300, 1e-300, float("inf"), float("nan")],
    "decimal(10,2)": [None, Decimal("0.10"), Decimal("1.00"), Decimal("7.00")],
    "boolean": [None, True, False],
    "date": [None, date(2024, 2, 29), date(1999, 12, 31)],
    "integer[]": [None, (), (1,), (1, 2), (2, 1), (1, None)],
}
WIDER = {"integer": ["bigint", "decimal(12,3)", "double precision"], "date": ["timestamp"], "integer[]": ["bigint[]"]}


@pytest.fixture
def connection(project):
    with open_session("review", project.options(), None, writes_manifest=False) as session:
        yield session.context.database.connection()


def side(connection, sql):
    return Side(f"({sql})", connection.catalog.describe(sql))


def literal(value, kind):
    if isinstance(value, tuple):
        value = f"array[{', '.join('null' if item is None else str(item) for item in value)}]"
    elif value is not None:
        value = "'" + str(value).replace("'", "''") + "'"
    return f"cast({value or 'null'} as {kind})"


def table(connection, name, kinds, rows):
    columns = ", ".join(f'"c {number}" {kind}' for number, kind in enumerate(kinds))
    connection.execute(f"drop table if exists {name}; create table {name} ({columns})")
    if rows:
        listed = ", ".join(f"({', '.join(map(literal, row, kinds))})" for row in rows)
        connection.execute(f"insert into {name} values {listed}")
    return Side(name, connection.catalog.describe(f"select * from {name}"))


def random_pair(chance):
    """Rows share their NaN, which Python then finds equal to itself, as a database does."""
    kinds = chance.choices(list(VALUES), k=chance.randint(1, 5))
    width = chance.randint(0, min(2, len(kinds)))

    def new_row():
        return tuple(chance.choice(VALUES[kind]) for kind in kinds)

    def mutated(row):
        return tuple(new if chance.random() < 0.2 else old for old, new in zip(row, new_row(), strict=True))

    before = [new_row() for _ in range(chance.choice([0, 3, 12, 25]))]
    after = [mutated(row) for row in before if chance.random() < 0.8] + [new_row() for _ in range(chance.randint(0, 3))]
    if width and chance.random() < 0.8:
        before, after = (list({row[:width]: row for row in rows}.values()) for rows in (before, after))
    return kinds, width, before, after


def in_python(width, before, after):
    old, new = ({row[:width]: row for row in rows} for rows in (before, after))
    if not width or len(old) < len(before) or len(new) < len(after):
        return (Counter(after) - Counter(before)).total(), (Counter(before) - Counter(after)).total(), 0, None
    both = old.keys() & new.keys()
    by_column = Counter(
        at for key in both for at in range(len(old[key])) if old[key][at : at + 1] != new[key][at : at + 1]
    )
    return len(new) - len(both), len(old) - len(both), sum(old[key] != new[key] for key in both), by_column


def test_counts_equal_a_plain_comparison_on_random_tables(connection):
    chance, ways = random.Random(7), Counter()
    for _ in range(120):
        kinds, width, before, after = random_pair(chance)
        retyped = [chance.choice([kind, *WIDER.get(kind, [])]) for kind in kinds]
        old, new = table(connection, "was", kinds, before), table(connection, "now", retyped, after)
        diff = compare(connection, old, new, [[f"c {at}" for at in range(width)]], examples=3)
        added, removed, changed, by_column = in_python(width, before, after)
        case = kinds, retyped, width, before, after
        assert (diff.added, diff.removed, diff.changed) == (added, removed, changed), case
        expected = [None if by_column is None else by_column[at] for at in range(len(kinds))]
        assert [column.changed for column in diff.columns] == expected, case
        if by_column is None and added and removed:
            least = [
                (Counter(r[at] for r in after) - Counter(r[at] for r in before)).total() for at in range(len(kinds))
            ]
            assert [c.at_least_changed + max(0, added - removed) for c in diff.columns] == least, case
        assert len(diff.changed_rows) == min(3, changed)
        assert (bool(diff.added_rows), bool(diff.removed_rows)) == (bool(added), bool(removed))
        ways["keyed" if diff.key else "broken key" if diff.broken_keys else "no key"] += 1
    assert min(ways.values()) > 5 and len(ways) == 3


@pytest.mark.parametrize("keys", [[["id"]], []])
def test_values_compare_by_meaning(connection, keys):
    def differs(before, after):
        old, new = (side(connection, f"select 1 as id, {value} as v") for value in (before, after))
        diff = compare(connection, old, new, keys, examples=1)
        add_profiles(connection, diff, old, new, with_values=True)
        return diff.rows_differ

    same = [
        ("0.1::float8 + 0.2::float8", "0.3::float8"),
        ("0.9999999999999999::float8", "1::float8"),
        ("0.1::real", "0.1::float8"),
        ("0.1::float8", "0.10::decimal(5,2)"),
        ("'-0'::float8", "0::float8"),
        ("12", "'12'::text"),
        ("date '2024-01-02'", "timestamp '2024-01-02 00:00'"),
        ("timestamptz '2024-01-02 01:00+01'", "timestamptz '2024-01-02 00:00+00'"),
        ("""'{"a": [1]}'::json""", """'{"a": [1]}'::json"""),
        ("null::int", "null::text"),
    ]
    other = [
        ("1000000.01::float8", "1000000.02::float8"),
        ("1e-20::float8", "2e-20::float8"),
        ("'inf'::float8", "1::float8"),
        ("'nan'::float8", "null::float8"),
        ("9007199254740993", "9007199254740992"),
        ("7", "'007'::text"),
        ("1", "1.4"),
        ("date '2024-01-02'", "timestamp '2024-01-02 00:00:01'"),
        ("array['a, b']", "array['a', 'b']"),
        ("array['NULL']", "array[null::text]"),
        ("""'{"a": 1}'::json""", """'{"a": 2}'::json"""),
        ("'a'::bytea", "'b'::bytea"),
    ]
    assert [pair for pair in same if differs(*pair)] == []
    assert [pair for pair in other if not differs(*pair)] == []


def test_profiles_top_values_and_histograms(connection):
    rows = (
        "select n as id, {} as amount, {} as size, date '2024-01-01' + {} as day from generate_series(1, 100) as t(n)"
    )
    old = side(connection, rows.format("n", "'small'", "n::int"))
    new = side(connection, rows.format("nullif(n, 100)", "case when n > 70 then 'large' else 'small' end", "1"))
    diff = compare(connection, old, new, [["id"]])
    add_profiles(connection, diff, old, new, with_values=True)
    _, amount, size, day = diff.columns
    assert (amount.before.sum, amount.before.mean, amount.before.maximum, amount.before.nulls) == (5050, 50.5, 100, 0)
    assert (amount.after.sum, amount.after.minimum, amount.after.distinct, amount.after.nulls) == (4950, 1, 99, 1)
    bins = [(bar.label, bar.before, bar.after) for bar in amount.histogram]
    assert bins == [(0, 9, 9), *((start, 10, 10) for start in range(10, 100, 10)), (100, 1, 0)]
    assert [(bar.label, bar.before, bar.after) for bar in size.top_values] == [("small", 100, 70), ("large", 0, 30)]
    assert (day.before.maximum, day.after.maximum) == ("2024-04-10", "2024-01-02")
    assert sum(bar.before for bar in day.histogram) == day.histogram[0].after == 100


def test_a_very_wide_table(connection):
    old, new = (
        side(connection, f"select 1 as id, {', '.join(f'{n * factor} as c{n}' for n in range(450))}")
        for factor in (1, 2)
    )
    diff = compare(connection, old, new, [["id"]], examples=1)
    add_profiles(connection, diff, old, new, with_values=True)
    assert sum(column.changed for column in diff.columns) == 449
    assert diff.columns[-1].after.sum == 898
    whole = compare(connection, old, new, examples=1)
    assert (whole.added, sum(column.at_least_changed for column in whole.columns)) == (1, 449)


@pytest.mark.parametrize("keys", [[["id"]], []])
def test_only_counts_and_examples_leave_the_database(connection, keys, monkeypatch):
    rows = "select n as id, n * {} as v, 'name ' || n as name from generate_series({}, 20000) as t(n)"
    old, new = side(connection, rows.format(1, 1)), side(connection, rows.format(2, 100))
    fetched, send = [], connection.driver.send
    monkeypatch.setattr(connection.driver, "send", lambda *given: fetched.append(response := send(*given)) or response)
    diff = compare(connection, old, new, keys, examples=5)
    add_profiles(connection, diff, old, new, with_values=True)
    assert diff.changed + diff.removed == 20000
    assert max(len(response.rows) for response in fetched) <= 16
