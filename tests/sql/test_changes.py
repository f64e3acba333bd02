import random
import re
from collections import Counter
from pathlib import Path

import duckdb
import pytest
import yaml

from sqlmill.sql.analysis.changes import Change, classify_change, propagate
from sqlmill.sql.analysis.project import analyze
from sqlmill.sql.analysis.values import Query, Relation

CASES = Path(__file__).parent / "cases"
EDITS = [
    pytest.param(case, *edit, id=f"{name}: {edit[1]}")
    for name, case in yaml.safe_load((CASES / "changes.yml").read_text()).items()
    for edit in case["edits"]
]


def described(change):
    signed = zip("~+-", (change.changed, change.added, change.removed), strict=True)
    return " ".join([change.kind, *(sign + name for sign, names in signed for name in names)])


def result(duck, sql):
    duck.execute(f"create or replace temp table built as {sql}")
    table = duck.table("built")
    return table.columns, table.fetchall()


def assert_rest_is_same(change, old, new):
    """Without the columns that a change names, both results hold the same rows."""
    kept = []
    for names, rows in (old, new):
        places = [at for at, name in enumerate(names) if name not in change.columns]
        kept.append(([names[at] for at in places], Counter(repr([row[at] for at in places]) for row in rows)))
    assert kept[0] == kept[1]


@pytest.mark.parametrize(("case", "old", "new", "expected"), EDITS)
def test_classify(case, old, new, expected, duck, tables):
    assert old in case["sql"]
    edited = case["sql"].replace(old, new)
    change = classify_change(case["sql"], edited, "duckdb", tables(case.get("partial")))
    assert described(change) == expected
    if change.kind not in ("model-wide", "unknown"):
        assert_rest_is_same(change, result(duck, case["sql"]), result(duck, edited))


SWAPS = [
    ["id", "a", "b", "c", "d", "x", "y", "n", "1", "2", "7"],
    ["t", "u", "v"],
    ["sum", "max", "count", "abs"],
    ["left", "right", "full", "semi", "inner"],
    ["+", "-", "*", "=", ">", "<"],
]


def test_no_edit_changes_more_than_is_claimed(duck, tables):
    rng, narrow = random.Random(1), 0
    sources = [yaml.safe_load((CASES / name).read_text()) for name in ("lineage.yml", "changes.yml")]
    for case in (case for source in sources for case in source.values()):
        if "duckdb_settings" in case["sql"] or "recursive" in case["sql"]:  # large, or may never end
            continue
        words = re.split(r"(\w+|\W)", case["sql"])
        choices = [(at, other) for at, word in enumerate(words) for swap in SWAPS if word in swap for other in swap]
        old = result(duck, case["sql"])
        for at, other in rng.sample(choices, min(len(choices), 8)):
            edited = "".join([*words[:at], other, *words[at + 1 :]])
            try:
                new = result(duck, edited)
            except duckdb.Error:
                continue
            known = tables(rng.choice([None, {"t": [], "u": [], "v": []}]))
            assert analyze("duckdb", [Query("m", None, edited, "tuv")], known)["m"].findings == (), edited
            change = classify_change(case["sql"], edited, "duckdb", known)
            if change.kind not in ("model-wide", "unknown"):
                narrow += 1
                assert_rest_is_same(change, old, new)
    assert narrow > 100


PROJECT = {
    "base": ("select id, cents / 100 as amount, lower(status) as status from raw", "raw"),
    "star": ("select * from base", "base"),
    "total": ("select sum(amount) as total, count(*) as n from star", "star"),
    "paid": ("select id from base where status = 'paid'", "base"),
    "after_paid": ("select count(*) as n from paid", "paid"),
    "python": (None, "total"),
}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("select id", "select\nid", {}),
        (
            "100",
            "10",
            {
                "base": "columns ~amount",
                "star": "columns ~amount",
                "total": "columns ~total",
                "python": "unknown",
            },
        ),
        ("as status", "as status, 1 as one", {"base": "additive +one", "star": "additive +one"}),
        (
            "lower",
            "upper",
            {
                "base": "columns ~status",
                "star": "columns ~status",
                "paid": "model-wide",
                "after_paid": "model-wide",
            },
        ),
        (
            "as amount",
            "as price",
            {
                "base": "columns +price -amount",
                "star": "columns +price -amount",
                "total": "columns ~total",
                "python": "unknown",
            },
        ),
        ("from raw", "from raw limit 1", dict.fromkeys(PROJECT, "model-wide")),
    ],
)
def test_propagate(old, new, expected):
    raw = [Relation("raw", "raw", ["id", "cents", "status"], complete=True)]
    sql = PROJECT["base"][0]
    edited = {**PROJECT, "base": (sql.replace(old, new), "raw")}
    before, after = (
        analyze("duckdb", [Query(name, name, text, [parent]) for name, (text, parent) in project.items()], raw)
        for project in (PROJECT, edited)
    )
    reached = propagate({"base": classify_change(sql, edited["base"][0], "duckdb", raw)}, before, after)
    assert {name: described(change) for name, change in reached.items()} == expected


def test_a_change_to_an_unlisted_column_is_not_lost_in_a_star():
    queries = [
        Query("star", "star", "select * from raw", ["raw"]),
        Query("m", "m", "select b from star", ["star"]),
    ]
    analysis = analyze("duckdb", queries, [Relation("raw", "raw", ["a"])])
    reached = propagate({"raw": Change("columns", changed=("b",))}, analysis, analysis)
    assert reached["m"].kind == "unknown"


@pytest.mark.parametrize(
    "sql", ["select my_function() as n", "with x as (select 1 2 3 from raw) select count(*) as n from x, raw"]
)
def test_a_parent_that_may_be_read_unseen(sql):
    analysis = analyze("duckdb", [Query("m", "m", sql, ["raw"])], [Relation("raw", "raw", ["a"], True)])
    assert propagate({"raw": Change("columns", changed=("a",))}, analysis, analysis)["m"].kind == "unknown"
