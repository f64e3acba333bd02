from pathlib import Path

import duckdb
import pytest
import yaml

from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import Query, Relation


def load(name):
    return yaml.safe_load((Path(__file__).parent / "cases" / name).read_text(encoding="utf-8"))


def cases(name):
    loaded = load(name)
    return pytest.mark.parametrize("case", loaded.values(), ids=list(loaded))


def analysed(sql, relations, dialect="duckdb"):
    return analyze(dialect, [Query("m", "m", sql, [each.unique_id for each in relations])], relations)["m"]


def described(column):
    sign = {"passthrough": "=", "renamed": "=", "computed": "<", "unknown": "?"}[column.kind]
    return " ".join([column.name, sign, *map(".".join, column.feeds)])


@cases("lineage.yml")
def test_lineage(case, duck, tables):
    duck.execute(f"create or replace temp table built as {case['sql']}")
    node = analysed(case["sql"], tables(case.get("partial")))
    assert (node.findings, node.parse_failure) == ((), None)
    assert list(map(described, node.columns)) == case["columns"]
    assert " ".join(map(".".join, node.filters)) == case.get("filters", "")
    assert node.complete == case.get("complete", True)
    if node.complete:
        assert [column.name for column in node.columns] == duck.table("built").columns


@cases("lineage.yml")
def test_nothing_is_reported_when_no_table_is_known(case):
    assert analysed(case["sql"], []).findings == ()


@cases("findings.yml")
def test_findings(case, duck, tables):
    with pytest.raises(duckdb.BinderException):
        duck.execute(case["sql"])
    findings = analysed(case["sql"], tables(case.get("partial"))).findings
    assert [f"{each.line}:{each.column} {each.message}" for each in findings] == case["findings"]
    assert all(case["sql"].startswith(each.text, each.offset) for each in findings)


@pytest.mark.parametrize(("sql", "names"), load("postgres.yml").items())
def test_postgres_names(sql, names, tables):
    node = analysed(sql, tables(), "postgres")
    assert node.findings == ()
    assert [column.name for column in node.columns] == names.split()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select Mixed from u", "Unknown column 'Mixed'. Did you mean '\"Mixed\"'?"),
        ("select d as total from v where total > 0", "Unknown column 'total'."),
        ("with unused as (select zz from v) select 1", "Unknown column 'zz'."),
        ("select id from (select * from u, v) x", "Column 'id' is ambiguous: there is more than one in x."),
    ],
)
def test_postgres_is_stricter(sql, message, duck, tables):
    duck.execute(sql)
    assert [each.message for each in analysed(sql, tables(), "postgres").findings] == [message]


@pytest.mark.parametrize(
    ("dialect", "sql", "columns"),
    [
        (
            "snowflake",
            "select f.value as e, a:Key as k from x, lateral flatten(input => a) f",
            "E < x.A, K < x.A",
        ),
        ("snowflake", "select dateadd(day, 1, a) as d, my_diff(month, a) as m from x", "D < x.A, M < x.A"),
        ("bigquery", "select e, e.f, n from x, unnest(a) e with offset n", "e < x.A, f < x.A, n < x.A"),
        ("bigquery", "select * except (a), 1 as n from x", "n <"),
        ("spark", "select e from x lateral view explode(a) z as e", "e < x.A"),
        ("trino", "select e from x cross join unnest(a) as z(e)", "e < x.A"),
    ],
)
def test_other_dialects(dialect, sql, columns):
    node = analysed(sql, [Relation("x", "x", ["A"], complete=True)], dialect)
    assert (", ".join(map(described, node.columns)), node.findings) == (columns, ())


@pytest.mark.parametrize(
    ("sql", "place"),
    [("select id\nfrom v where )", (2, 14)), ("select id,\n  'open from v", (2, 3)), ("select (", (1, 8))],
)
def test_a_parse_failure_is_no_finding(sql, place, tables):
    node = analysed(sql, tables())
    assert (node.parse_failure.line, node.parse_failure.column) == place
    assert (node.findings, node.complete, node.opaque) == ((), False, True)


def test_valid_sql_that_sqlglot_rejects(tables):
    node = analysed("select c from u order by c using <", tables(), "postgres")
    assert (node.findings, node.complete) == ((), False)


def test_a_cte_that_does_not_parse_spoils_only_its_own_columns(tables):
    node = analysed("with x as (select ! ? ( )) select d, x.n, v.zz from v, x", tables())
    assert list(map(described, node.columns)) == ["d = v.d", "n ?", "zz ?"]
    assert (node.unknown_columns, len(node.findings), node.parse_failure.line) == (2, 1, 1)


@pytest.mark.parametrize(
    "sql",
    [
        None,
        "",
        "-- nothing",
        "select 1; select 2",
        "drop table v",
        "call f()",
        f"select {'(' * 3000}1{')' * 3000}",
    ],
    ids=lambda sql: repr(sql)[:20],
)
def test_what_is_not_one_readable_query_is_unknown(sql, tables):
    node = analysed(sql, tables())
    assert (node.columns, node.complete, node.findings) == ((), False, ())


def test_long_generated_sql(tables):
    ctes = ", ".join(f"c{number + 1} as (select * from c{number})" for number in range(1200))
    unions = " union all ".join(["select d from v"] * 1200)
    sql = f"with c0 as ({unions}), {ctes} select {' + '.join(['d'] * 1200)} as n from c1200;"
    assert list(map(described, analysed(sql, tables()).columns)) == ["n < v.d"]


@pytest.mark.parametrize(
    ("dialect", "sql", "columns", "mistakes"),
    [
        ("snowflake", "select b from x join y using (a)", "B", ""),
        ("snowflake", "select b from x join y on x.a = y.a", "B", "b"),
        ("bigquery", "select b from x join y using (a)", "b", "b"),
        ("clickhouse", "select b from x final join y on x.a = y.a", "b", ""),
        ("clickhouse", "select e, a from x array join a as e, [zz] as f", "e a", "zz"),
        ("snowflake", "select x.a + 1 as n from x join y on n = y.zz", "N", "y.zz"),
        ("snowflake", "select m + 1 as n, a as m, zz::int as zz from x", "N M ZZ", "zz"),
        ("snowflake", "select value, zz from x, lateral flatten(input => a)", "VALUE ZZ", "zz"),
        ("snowflake", "select s.* from x, table(split_to_table(zz, ',')) s", "SEQ INDEX VALUE", "zz"),
        ("snowflake", "select seq4() as n, zz from table(generator(rowcount => 3))", "N ZZ", "zz"),
        ("snowflake", "select column2, column3 from values (1, 2)", "COLUMN2 COLUMN3", "column3"),
        ("snowflake", "select a, level as n, zz from x start with b is null connect by b = prior a", "A N ZZ", "zz"),
        ("bigquery", "select x.* from x, y qualify row_number() over (partition by a) = 1", "a b", ""),
        ("bigquery", "select a as n, n + 1 as m from x where m > 0 group by n", "n m", "n m"),
        ("bigquery", "select array(select as struct a, zz) as s, (a).f from x", "s f", "zz"),
        ("bigquery", "select *, s.f as g, zz from unnest([struct(1 as f, 2 as h)]) s", "f h g zz", "zz"),
        ("bigquery", "select d, zz from x, unnest(generate_date_array(a, b)) d", "d zz", "zz"),
        ("bigquery", "select *, zz from x pivot (sum(a) for b in (1, 'two', 3 as c))", "_1 two c zz", "zz"),
        ("trino", "select k, v, n, zz from x, unnest(a) with ordinality as u(k, v, n)", "k v n zz", "zz"),
        ("spark", "select e, zz from x lateral view explode(a) u as e", "e zz", "zz"),
        ("redshift", "select a::varchar from x", "a", ""),
    ],
)
def test_how_other_engines_bind_names(dialect, sql, columns, mistakes):
    stored = ["A", "B"] if dialect == "snowflake" else ["a", "b"]
    node = analysed(sql, [Relation(name, name, stored, complete=True) for name in "xy"], dialect)
    assert [each.text for each in node.findings] == mistakes.split()
    assert ([column.name for column in node.columns], node.complete) == (columns.split(), True)
    assert mistakes or not (node.opaque or node.is_trusting)


@pytest.mark.parametrize("sql", ["select * from x, unnest(a) as e", "select as value a from x", "select from x"])
def test_columns_that_depend_on_types_or_on_a_macro_are_not_known(sql):
    assert not analysed(sql, [Relation("x", "x", ["a"], complete=True)], "bigquery").complete


@pytest.mark.parametrize(
    ("sql", "is_trusting"),
    [
        ("select n from (select *, 1 as n from t) as s", False),
        ("select d from v, t", True),
        ("select v.d from v, t", False),
        ("select id from t", True),
        ("select * from t", True),
        ("select d from v union all select * from t", True),
        ("select zz from elsewhere", True),
    ],
)
def test_names_that_are_taken_on_trust(sql, is_trusting, tables):
    assert analysed(sql, tables({"t": ["id"]})).is_trusting == is_trusting
