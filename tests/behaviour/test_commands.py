"""The commands that go beyond building. Their own folders test them in depth on DuckDB and PostgreSQL."""

import json
import subprocess

ORDERS = """
    select 1 as id, 10 as amount, 'card' as method, date '2024-01-01' as paid_on
    union all select 2, 20, 'coupon', date '2024-01-02'
    union all select cast(null as integer), 30, 'card', date '2024-01-03'"""
SHOP = {
    "models/orders.sql": ORDERS,
    "models/paid.sql": "{{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert') }}\n"
    "select id, amount, method, paid_on from {{ ref('orders') }}",
}


def test_check_finds_a_column_that_a_source_lacks(project):
    project.query("create schema raw; create table raw.sales as select 1 as id, 5 as cents")
    project.write(
        {
            "models/s.yml": "sources: [{name: raw, tables: [{name: sales}]}]",
            "models/m.sql": "select id,\n  cnets\nfrom {{ source('raw', 'sales') }}",
        }
    )
    output = project.run("check", code=1).output.lower()
    assert "models/m.sql:2" in output
    assert "'cents'" in output


def test_review_counts_what_a_change_does_and_writes_nothing(project):
    project.write(SHOP | {".gitignore": "target/\nlogs/\n"})
    for step in ("init -qb main", "add -A", "-c user.name=trial -c user.email=trial@example.com commit -qm Save"):
        subprocess.run(["git", *step.split()], cwd=project.root, check=True)
    project.run("run")
    changed = "case when method = 'coupon' then 0 else amount end as amount,"
    project.write({"models/paid.sql": SHOP["models/paid.sql"].replace("amount,", changed)})
    (node,) = json.loads(project.run("review --output json --examples").stdout)["nodes"]
    diff = node["diff"]
    assert (diff["added"], diff["removed"], diff["changed"]) == (0, 0, 1)
    assert [(row["key"], *row["values"].values()) for row in diff["changed_rows"]] == [([2], [20, 0])]
    assert (diff["columns"][1]["before"]["sum"], diff["columns"][1]["after"]["sum"]) == (60, 40)
    assert project.column("select sum(amount) from analytics.paid") == [60]


def test_test_first_publishes_only_what_passes(project):
    project.write(
        {
            "models/m.sql": "{{ config(materialized='table') }} select {{ var('n') }} as n",
            "tests/positive.sql": "select * from {{ ref('m') }} where n < 0",
        }
    )
    for n, code, published in [(1, 0, 1), (-2, 1, 1), (3, 0, 3)]:
        project.run(f"build --test-first --vars '{{n: {n}}}'", code=code)
        assert project.column("select n from analytics.m") == [published]
    assert project.relations() == {"m": "table"}
