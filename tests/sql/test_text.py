import pytest

from sqlmill.errors import UsageError
from sqlmill.sql.analysis.ctes import select_cte
from sqlmill.sql.analysis.parsing import fingerprint

SQL = """\
-- with a comment (
WITH __dbt__cte__e as (with hidden as (select 1) select * from hidden),
"First One"(n) as materialized (select d  /* ) */ from v where ')' <> ''),
second as (
    with inside as (select max(n) as top from "First One") select top + 1 as more from inside
)
select this does ! not parse
"""


@pytest.mark.parametrize(
    ("name", "rows"),
    [("first one", [(100,), (200,), (None,)]), ("second", [(201,)]), ("inside", [(200,)])],
)
def test_select_cte(name, rows, duck):
    assert duck.execute(select_cte(SQL, name, "duckdb")).fetchall() == rows


def test_select_cte_keeps_the_text():
    assert select_cte(SQL, "First One", "duckdb") == SQL[: SQL.index(",\nsecond")] + '\nselect * from "First One"'


def test_select_cte_under_recursive_keeps_later_ctes():
    ctes = "with recursive a as (select n from b) cycle n, m set looped using path, b as (select 1 as n)"
    assert select_cte(f"({ctes} select 2)", "a", "postgres") == f"{ctes}\nselect * from a"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (SQL, "The CTEs are: First One, second, inside. Did you mean 'second'?"),
        ("select 1", "the SQL has no CTEs."),
        ("", "the SQL has no CTEs."),
        ("with a as (select '", "never closed."),
    ],
)
def test_no_such_cte(sql, message):
    with pytest.raises(UsageError) as error:
        select_cte(sql, "secnd", "duckdb")
    assert str(error.value).endswith(message)


@pytest.mark.parametrize(
    ("dialect", "one", "other"),
    [
        (
            "duckdb",
            "select sum(a)+1 from t group by b",
            "SELECT SUM( a ) + 1 -- c\r\nFROM T /* d */ GROUP\n BY b;",
        ),
        ("duckdb", "select cast(a as int) ) from", "select CAST(a AS INT)) from"),
        ("postgres", "select a as total", "select A as Total"),
    ],
)
def test_same_fingerprint(dialect, one, other):
    assert fingerprint(one, dialect) == fingerprint(other, dialect)


@pytest.mark.parametrize(
    ("dialect", "one", "other"),
    [
        ("duckdb", "select 'a  b'", "select 'a b'"),
        ("duckdb", "select '-- a'", "select '-- b'"),
        ("duckdb", "select 'a'", 'select "a"'),
        ("duckdb", "select a b", "select ab"),
        ("duckdb", "select a as total", "select a as Total"),
        ("duckdb", "select {key: 1}", "select {Key: 1}"),
        ("duckdb", "select 'a", "select 'b"),
        ("duckdb", "select 0x1F", "select 0x1E"),
        ("postgres", 'select "a"', 'select "A"'),
        ("postgres", "select $$a$$", "select $$A$$"),
        ("postgres", r"select E'\n'", r"select '\n'"),
        ("snowflake", "select a:date", "select a:Date"),
    ],
)
def test_other_fingerprint(dialect, one, other):
    assert fingerprint(one, dialect) != fingerprint(other, dialect)
