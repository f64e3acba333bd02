"""Where ClickHouse's defaults, or its adapter, would store wrong values without a word."""

from datetime import date

import pytest


@pytest.fixture(autouse=True)
def _with_the_servers_defaults(project):
    project.write_profile(custom_settings={})


def build(project, config, sql, code=0):
    project.write({"models/m.sql": f"{{{{ config(materialized='incremental', {config}) }}}} {sql}"})
    return project.run("run", code=code).output


def stored(project):
    return project.query("select * from analytics.m order by 1")


def test_a_seed_keeps_nulls_and_early_dates_as_its_file_changes(project):
    project.write({"seeds/m.csv": "id,n,born,t\n1,5,2001-02-03,a\n"})
    project.run("seed")
    project.write({"seeds/m.csv": "id,n,born,t\n1,,1931-02-03,\\N\n2,7,9999-12-31,\n"})
    project.run("seed")
    assert stored(project) == [(1, None, date(1931, 2, 3), "\\N"), (2, 7, date(9999, 12, 31), None)]


def test_a_snapshot_finds_a_deleted_row_and_a_new_one_of_zeros(project):
    config = "config(unique_key='id', strategy='check', check_cols=['v'], hard_deletes='invalidate')"
    for row in ("1 as id, 5 as v", "2 as id, 0 as v"):
        project.write({"snapshots/s.sql": f"{{% snapshot s %}}{{{{ {config} }}}} select {row} {{% endsnapshot %}}"})
        project.run("snapshot")
    assert project.query("select id, dbt_valid_to is null from analytics.s order by 1") == [(1, 0), (2, 1)]


@pytest.mark.parametrize(
    ("config", "first", "second", "says"),
    [
        ("", "1 as id, 2 as v", "3 as v, 4 as id", "by position"),
        ("", "1 as id, 2 as v", "3 as id, nullif(1, 1) as v", "cannot hold the new rows' nulls"),
        ("", "1 as id, 70000 as v", "3 as id, -1 as v", "would change the new Int8"),
        ("unique_key='id'", "1 as id, 300 as v", "2 as id, 1 as v", "from UInt16 to UInt8"),
        ("unique_key='id'", "1 as id, nullif(1, 1) as v", "2 as id, 1 as v", "from Nullable(UInt8) to UInt8"),
        ("unique_key='id'", "nullif(1, 1) as id, 1 as v", "nullif(2, 1) as id, 1 as v", "would drop the stored rows"),
    ],
)
def test_a_write_that_would_change_values_is_refused(project, config, first, second, says):
    build(project, config, f"select {first}")
    before = stored(project)
    assert says in build(project, config, f"select {second}", code=1)
    assert stored(project) == before


@pytest.mark.parametrize(
    ("sql", "place"),
    [
        ("select 1 as id,\n  nosuch(1) as a,\n  nosuch(2) as b", "m.sql:2:"),
        ("select 1 as id\nfrom system.one\njoin system.nowhere on true", "m.sql:3:"),
        ("with a as (select 1 as id)\nselect id from system.one", "m.sql: "),  # which of the two is not told
    ],
)
def test_an_unknown_name_is_traced_to_its_line(project, sql, place):
    assert place in build(project, "", sql, code=1)
