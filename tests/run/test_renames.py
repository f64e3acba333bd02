import pytest


def run_with(project, select, renames=None, code=0, command="run"):
    config = (
        f"materialized='incremental', on_schema_change='sync_all_columns', meta={{'renamed_columns': {renames or {}}}}"
    )
    project.write({"models/m.sql": f"{{{{ config({config}) }}}}\n{select}"})
    return project.run(command, code=code).output


@pytest.fixture
def stored(project):
    project.query("create table orders as select 1 as id, 777 as amount, 3 as cents, 'x' as note")
    return project


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("id, amount", "id, amount as revenue, note"),
        ("id, amount", "id, revenue, note from (select id, note, amount + 0 as revenue from orders) as a --"),
        ("id, cents as amount", "id, cents as revenue, note"),
        ("id, amount, note", "id, amount as revenue"),
    ],
)
def test_one_origin_shows_a_rename(stored, first, second):
    run_with(stored, f"select {first} from orders")
    assert "{'amount': 'revenue'}" in run_with(stored, f"select {second} from orders", code=1)
    assert stored.column("select count(amount) from analytics.m") == [1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("id, amount", "id, cents, note"),
        ("id, amount", "id, cents + 0 as cents, note"),
        ("id, 5 as a", "id, 6 as b, 7 as c"),
        ("id, cast(null as int) as a", "id, cents"),
    ],
)
def test_other_changes_of_columns_go_ahead(stored, first, second):
    run_with(stored, f"select {first} from orders")
    run_with(stored, f"select {second} from orders")
    assert stored.column("select count(*) from analytics.m") == [2]


@pytest.mark.parametrize("command", ["run", "build --test-first"])
def test_the_query_reads_its_table_by_the_new_name(project, command):
    project.write({"models/m.yml": "models: [{name: m, columns: [{name: id, data_tests: [not_null]}]}]"})
    run_with(project, "select 1 as id, 777 as a")
    run_with(project, "select 2 as id, max(c) + 1 as c from {{ this }}", {"a": "b", "b": "c"}, command=command)
    assert project.query("select id, c from analytics.m order by id") == [(1, 777), (2, 778)]


def test_a_rename_to_a_column_that_the_query_lacks_changes_nothing(project):
    run_with(project, "select 1 as id, 777 as amount")
    assert "no column revenu." in run_with(project, "select 2 as id, 5 as revenue", {"amount": "revenu"}, code=1)
    assert project.query("select id, amount from analytics.m") == [(1, 777)]


def test_a_rename_that_comes_too_late_drops_nothing(project):
    run_with(project, "select 1 as id, 777 as amount, 5 as revenue")
    assert "has both" in run_with(project, "select 2 as id, 5 as revenue", {"amount": "revenue"}, code=1)
    assert project.column("select amount from analytics.m") == [777]


def test_a_snapshots_column_is_renamed_too(project):
    def snapshot(column, renames, code=0):
        config = f"unique_key='id', strategy='check', check_cols='all', meta={{'renamed_columns': {renames}}}"
        text = f"{{% snapshot s %}}{{{{ config({config}) }}}} select 1 as id, 777 as {column} {{% endsnapshot %}}"
        project.write({"snapshots/s.sql": text})
        return project.run("snapshot", code=code).output

    snapshot("amount", {})
    assert "{'amount': 'revenue'}" in snapshot("revenue", {}, code=1)
    snapshot("revenue", {"amount": "revenue"})
    assert project.query("select revenue, dbt_valid_to from analytics.s") == [(777, None)]
