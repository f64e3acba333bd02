import pytest
from msgspec.structs import replace

from sqlmill.sql.analysis.lineage import column_lineage, downstream, upstream
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import ColumnRef, Query, Relation

RAW = Relation("raw", '"db"."main"."raw"', ["id", "cents", "status"], complete=True)
PAID = "select id as order_id, cents / 100 as amount from db.main.raw where status = 'paid'"


def model(name, sql, *parents, **options):
    return Query(name, f'"db"."main"."{name}"', sql, parents, **options)


@pytest.fixture
def shop():
    big = "select * from __dbt__cte__paid where amount > 9"
    injected = f"with __dbt__cte__paid as ({PAID})"
    return analyze(
        "duckdb",
        [
            model("report", "select sum(amount) as total from main.orders", "orders"),
            model("orders", f"{injected}, __dbt__cte__big as ({big}) from __dbt__cte__big", "big"),
            Query("big", None, f"{injected} {big}", ["paid"], cte_name="__dbt__cte__big"),
            Query("paid", None, PAID, ["raw"], cte_name="__dbt__cte__paid"),
        ],
        [RAW],
    )


def test_lineage_passes_through_ephemeral_models(shop):
    lineage = column_lineage(shop)
    assert list(lineage) == ["raw", "paid", "big", "orders", "report"]
    assert lineage["paid"] == {
        "complete": True,
        "columns": {
            "order_id": {"kind": "renamed", "feeds": [["raw", "id"]]},
            "amount": {"kind": "computed", "feeds": [["raw", "cents"]]},
        },
        "filters": [["raw", "status"]],
    }
    assert lineage["orders"]["columns"]["amount"] == {"kind": "passthrough", "feeds": [["big", "amount"]]}
    assert lineage["orders"]["filters"] == []


def test_walks(shop):
    path = [
        ("report", "total"),
        ("orders", "amount"),
        ("big", "amount"),
        ("paid", "amount"),
        ("raw", "cents"),
    ]
    assert list(upstream(shop, ColumnRef("report", "total"))) == path
    walk = downstream(shop, ColumnRef("raw", "cents"))
    assert list(walk.feeds) == path[::-1]
    assert walk.shapes_rows == {("paid", "amount"): ["big"]}
    assert downstream(shop, ColumnRef("raw", "STATUS")).shapes_rows == {("raw", "STATUS"): ["paid"]}


def test_a_mistake_is_reported_only_where_it_is_made():
    sql = "select idd from db.main.raw"
    analysis = analyze(
        "duckdb",
        [
            Query("e", None, sql, ["raw"], cte_name="__dbt__cte__e"),
            model("m", f"with __dbt__cte__e as ({sql}) select idd from __dbt__cte__e", "e"),
        ],
        [RAW],
    )
    assert [(each.text, each.suggestion) for each in analysis["e"].findings] == [("idd", "id")]
    assert analysis["m"].findings == ()


def test_children_see_the_new_sql_and_not_the_old_table():
    built = Relation("m", "db.main.m", ["id", "cents"], complete=True)
    sql = "select id from db.main.raw where cents > (select max(cents) from db.main.m)"
    queries = [model("m", sql, "raw"), model("child", "select cents from db.main.m", "m")]
    analysis = analyze("duckdb", queries, [RAW, built])
    assert (analysis["m"].findings, analysis["m"].filters) == ((), (("raw", "cents"),))
    assert [each.text for each in analysis["child"].findings] == ["cents"]
    unbuilt = replace(analysis["m"], is_trusting=True, unknown_inputs=("its own table",))
    assert analyze("duckdb", queries, [RAW])["m"] == unbuilt


def test_columns_that_the_sql_does_not_give():
    analysis = analyze(
        "duckdb",
        [
            model("snap", "select id from db.main.raw", "raw", added_columns=["dbt_valid_to"]),
            model("hooked", "select id from db.main.raw", "raw", may_have_more=True),
            model("python", None, "raw"),
            model(
                "m",
                "select dbt_valid_to, h.extra, p.score from main.snap, main.hooked h, main.python p",
                "snap",
                "hooked",
                "python",
            ),
        ],
        [RAW, Relation("python", None, ["score"], complete=True)],
    )
    assert [analysis[name].complete for name in ("snap", "hooked", "python", "m")] == [
        True,
        False,
        False,
        True,
    ]
    assert analysis["python"].unknown_columns == 1
    assert [column.feeds for column in analysis["m"].columns] == [
        (("snap", "dbt_valid_to"),),
        (("hooked", "extra"),),
        (("python", "score"),),
    ]


def test_a_parent_wins_over_another_node_of_the_same_name():
    source = Relation("source", RAW.relation_name, ["id"])
    for parent in ("raw", "source"):
        analysis = analyze("duckdb", [model("m", "select id from db.main.raw", parent)], [RAW, source])
        assert analysis["m"].columns[0].feeds == ((parent, "id"),)


def test_a_cycle_is_no_error():
    analysis = analyze("duckdb", [model("a", "select x from main.b", "b"), model("b", "select x from main.a", "a")])
    assert sorted(node.columns[0].kind for node in analysis.values()) == ["passthrough", "unknown"]


@pytest.mark.parametrize("name", ["'data/Raw.csv'", "read_csv('data/*.csv', header = true)"])
def test_a_source_that_is_a_file(name):
    source = Relation("file", name, ["id"], complete=True)
    node = analyze("duckdb", [model("m", f"select f.* from {name} as f", "file")], [source])["m"]
    assert (node.complete, node.columns[0].feeds) == (True, (("file", "id"),))
